"""What a NADE says about rows of cells: scores, fills and draws."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from skbm._data.distribution import CellDistribution
from skbm._nade.network import Nade, Pass
from skbm._ops import Array


def _in_turn(nade: Nade, inputs: Array, todo: Array, reveal: Callable[..., Array]) -> None:
    """Visit the flagged (rows, variables) in order, each given `inputs` and those before it.

    ``reveal(rows, variable, probabilities)`` returns the cells.
    """
    layout = nade.layout
    for variable in layout.order:
        rows = np.flatnonzero(todo[:, variable])
        if len(rows):
            cells = reveal(rows, variable, nade.probabilities(nade.forward(inputs[rows]), variable))
            inputs[rows, layout.inputs[variable]] = layout.encode_one(variable, cells)


def log_likelihood(nade: Nade, cells: Array) -> Array:
    """Return the log-probability of each row's observed cells, by the chain rule."""
    layout, total = nade.layout, np.zeros(len(cells))

    def score(rows: Array, variable: int, probabilities: Array) -> Array:
        own = cells[rows, layout.columns[variable]].astype(float)
        if variable < layout.n_numbers:
            slices = layout.numbers[variable].slices
            chances = probabilities[np.arange(len(rows)), slices.cuts.searchsorted(own)]
            total[rows] += np.log(chances) + slices.log_density(own)
        else:
            label = layout.labels[variable - layout.n_numbers]
            units = label.units_of(own)
            seen = probabilities[np.arange(len(rows)), units]
            chances = np.where(units < 0, probabilities.min(axis=1) / 2, seen)
            total[rows] += np.log(chances) + label.log_share(own)
        return own

    nothing = np.full((len(cells), len(layout.variables)), np.nan)
    _in_turn(nade, nothing, ~np.isnan(cells[:, layout.columns]), score)
    return total


def completed(nade: Nade, cells: Array, rng: np.random.Generator) -> Array:
    """Return the rows with a joint draw in their missing cells."""
    layout, cells = nade.layout, cells.astype(float)

    def draw(rows: Array, variable: int, probabilities: Array) -> Array:
        chosen = (probabilities[:, :-1].cumsum(axis=1) < rng.random((len(rows), 1))).sum(axis=1)
        if variable < layout.n_numbers:
            drawn = layout.numbers[variable].slices.draw(chosen, rng)
        else:
            label = layout.labels[variable - layout.n_numbers]
            drawn = label.unpooled(np.take(label.unit_levels, chosen), rng)
        cells[rows, layout.columns[variable]] = drawn
        return drawn

    _in_turn(nade, layout.encode(cells), np.isnan(cells[:, layout.columns]), draw)
    return cells


def best_guesses(nade: Nade, cells: Array) -> Array:
    """Return the rows with the mean of each missing number, and the likeliest of each label."""
    layout, cells = nade.layout, cells.astype(float)
    state = nade.forward(layout.encode(cells))
    for variable, column in enumerate(layout.columns):
        rows = np.flatnonzero(np.isnan(cells[:, column]))
        probabilities = nade.probabilities(Pass(*(part[rows] for part in state)), variable)
        cell = distribution(nade, variable, probabilities)
        cells[rows, column] = cell.mean() if variable < layout.n_numbers else cell.mode()
    return cells


def distribution(nade: Nade, variable: int, probabilities: Array) -> CellDistribution:
    layout = nade.layout
    if variable < layout.n_numbers:
        return CellDistribution(layout.numbers[variable].slices.typical, probabilities)
    return layout.labels[variable - layout.n_numbers].distribution(probabilities)


def given_the_rest(
    nade: Nade, cells: Array, asked: Iterable[tuple[int, Array]]
) -> Iterator[CellDistribution]:
    """Yield the distribution of each variable in the numbered rows, given all the others."""
    encoded = nade.layout.encode(cells)
    for variable, rows in asked:
        inputs = encoded[rows]
        inputs[:, nade.layout.inputs[variable]] = np.nan
        yield distribution(nade, variable, nade.probabilities(nade.forward(inputs), variable))
