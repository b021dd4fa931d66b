"""Where a table's cells are missing, so that samples can lack cells in the same way.

Each incomplete column has one parent: a test on a more complete column, such as that it is
missing too, or has a certain label. The column has one rate of missing cells where the test holds
and another where it does not.
"""

import numpy as np

from skbm._data.rows import Rows
from skbm._data.schema import Column
from skbm._ops import Array

_MOST_ROWS, _MOST_CELLS = 20_000, 2**19
_MOST_LABELS = 20
#: Beyond this many columns, testing every pair costs more than fitting the model.
_MOST_WITH_PARENTS = 300
#: A parent must pass this chi-square statistic.
_SIGNIFICANT = 16


def fit_missingness(rows: Rows, columns: list[Column]) -> Array:
    """Return a row for each incomplete column, parents first.

    It holds the column, the parent, the test's bounds (NaN for "is missing") and the two rates.
    """
    n_rows = min(rows.epoch_size, _MOST_ROWS, max(100, _MOST_CELLS // len(columns)))
    cells = rows.table.dense(rows.evenly(n_rows))
    missing = cells != cells
    rates = missing.mean(axis=0)
    order = np.argsort(rates, kind="stable")
    children = order[rates[order] > 0]
    rules = independent_rules(rates)
    if not len(children) or len(columns) > _MOST_WITH_PARENTS:
        return rules
    tests = np.array([(at, *pair) for at in order for pair in _bounds(cells[:, at], columns[at])])
    parents, ranks = tests[:, 0].astype(int), order.argsort()
    holds = _holds(cells[:, parents], tests[:, 1], tests[:, 2])
    shares, own = holds.mean(axis=0)[:, None], rates[children]
    both = holds.T.astype(np.float32) @ missing[:, children].astype(np.float32) / n_rows
    variances = shares * (1 - shares) * own * (1 - own)
    statistics = n_rows * (both - shares * own) ** 2 / np.where(variances > 0, variances, np.inf)
    statistics *= ranks[parents, None] < ranks[children]
    for child in np.flatnonzero(statistics.max(axis=0) > _SIGNIFICANT):
        best = statistics[:, child].argmax()
        lacks, where = missing[:, children[child]], holds[:, best]
        rules[child, 1:] = *tests[best], lacks[~where].mean(), lacks[where].mean()
    return rules


def independent_rules(rates: Array) -> Array:
    """Return the rules for columns that lack cells at these rates, whatever the others hold."""
    at = np.argsort(rates, kind="stable")[np.count_nonzero(rates <= 0) :]
    return np.c_[at, at, np.zeros((len(at), 2)), rates[at], rates[at]]


def blank(cells: Array, rules: Array, kept: Array, rng: np.random.Generator) -> None:
    """Make cells missing in place, but for those flagged as `kept`."""
    for column, parent, low, high, *rates in rules.tolist():
        at, chances = int(column), np.take(rates, _holds(cells[:, int(parent)], low, high))
        cells[(rng.random(len(cells)) < chances) & ~kept[:, at], at] = np.nan


def _holds(cells: Array, low: Array | float, high: Array | float) -> Array:
    return np.where(np.isnan(low), np.isnan(cells), (cells >= low) & (cells <= high))


def _bounds(cells: Array, column: Column) -> list[tuple[float, float]]:
    present = cells[cells == cells].astype(float)
    if column.kind == "categorical" or not len(present):
        levels, counts = np.unique(present, return_counts=True)
        ranges = [(level, level) for level in levels[np.argsort(-counts)[:_MOST_LABELS]]]
    else:
        cuts = np.unique(np.quantile(present, np.linspace(0.1, 0.9, 9), method="lower"))
        ranges = [(-np.inf, cut) for cut in cuts]
    return [(np.nan, np.nan), *ranges]
