"""Columns that no unit type can model, and what to tell the user about each."""

import re
from collections.abc import Sequence

import numpy as np

from skbm._data.frames import DATE_ADVICE, Table
from skbm._data.rows import Rows

_DATE = re.compile(r"\d{4}[-/]\d\d?([-/]\d\d?)?([ T].*)?|\d\d?[-/.]\d\d?[-/.]\d{2,4}( .*)?")
_NUMBER = re.compile(
    r"[-+<>]? ?[$€£¥]? ?-?[.,]?\d+([.,' ]\d{3})*([.,]\d*)?(e[-+]?\d+)? ?[%$€£¥]?", re.I
)
_MISSING_MARK = re.compile(r"\W*|#?n[/.]?a\.?|nan|null|none|missing|unknown", re.I)


def check_one_hot(rows: Rows, groups: dict[int, int]) -> None:
    for first in set(groups.values()):
        members = [at for at, group in groups.items() if group == first]
        if any((abs(block[:, members].sum(axis=1) - 1.0) > 0).any() for block, _ in rows.blocks()):
            raise ValueError(
                f"{rows.table.describe(first)} starts a one-hot block, but not every row of that "
                "block has a single 1. Include all its columns (OneHotEncoder with drop=None)."
            )


def refuse_other_states(rows: Rows, at: int, kind: type) -> None:
    values = rows.table.dense((rows.index, slice(at, at + 1))).astype(float)
    others = values[~kind(1).contains(values) & ~np.isnan(values)]
    if len(others):
        raise ValueError(
            f"{rows.table.describe(at)} has the value {others[0]:g}, which {kind.__name__} "
            "units cannot model."
        )


def refuse_free_text(labels: list[str], n_cells: int, at: int, table: Table) -> None:
    cause, name = why_not_categories(labels, n_cells), table.describe(at)
    if cause == "dates":
        raise ValueError(f"{name} holds dates. {DATE_ADVICE}")
    if cause == "numbers":
        words = [label for label in labels if not _NUMBER.fullmatch(label.strip())]
        styled = [label for label in labels if _NUMBER.fullmatch(label) and _is_styled(label)]
        raise ValueError(
            f"{name} holds numbers stored as text"
            + (f", beside {words[:3]}" if words else "")
            + (f", written like {styled[0]!r}" if styled else "")
            + ". Convert it to numbers, with NaN for missing cells (see na_values, decimal and "
            "thousands in read_csv), or make it 'categorical' in visible_units."
        )
    if cause:
        raise ValueError(
            f"{name} has {len(labels)} different texts in {n_cells} cells, like an identifier "
            "or free text. Drop it, or make it 'categorical' in visible_units."
        )


def why_not_categories(labels: Sequence[str], n_cells: int) -> str | None:
    """Return "dates", "numbers" or "identifiers" if that is what a column's labels look like."""
    texts = [text for text in map(str.strip, labels) if not _MISSING_MARK.fullmatch(text)]
    if len(texts) > 2 and all(map(_DATE.fullmatch, texts)):
        return "dates"
    seldom_repeat = len(labels) > (n_cells / 2 if n_cells >= 60 else max(9, 0.9 * n_cells))
    if seldom_repeat and all(map(str.isdigit, labels)):
        widths = set(map(len, labels))
        if min(widths) > 4 and (len(widths) == 1 or max(widths) > 15):
            return "identifiers"
    numbers = list(filter(_NUMBER.fullmatch, texts))
    # A few plain integers may be codes, such as months, unless something else made them text.
    has_cause = len(texts) < len(labels) or any(map(_is_styled, numbers))
    if len(numbers) > (9 if has_cause else 20) and len(numbers) >= 0.9 * len(texts):
        return "numbers"
    return "identifiers" if seldom_repeat else None


def _is_styled(text: str) -> bool:
    """Whether a number is written with a sign that keeps it from being parsed."""
    return bool(re.search("[%$€£¥,'<>]", text))
