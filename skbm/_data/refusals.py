"""Columns that no unit type can model, and what to tell the user about each."""

import numpy as np

from skbm._data.frames import DATE_ADVICE, Table, looks_like_dates
from skbm._data.rows import Rows
from skbm._ops import Array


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
    if len(labels) > 2 and looks_like_dates(labels):
        raise ValueError(f"{table.describe(at)} holds dates. {DATE_ADVICE}")
    words = [label for label in labels if not _is_number(label)]
    if len(labels) > 20 and len(words) <= len(labels) // 10:
        raise ValueError(
            f"{table.describe(at)} holds numbers stored as text"
            + (f", beside {words[:3]}" if words else "")
            + ". Convert it to numbers, with NaN for missing cells (na_values in read_csv), "
            "or make it 'categorical' in visible_units."
        )
    if len(labels) > (n_cells / 2 if n_cells >= 60 else max(9, 0.9 * n_cells)):
        raise ValueError(
            f"{table.describe(at)} has {len(labels)} different texts in {n_cells} cells, like an "
            "identifier or free text. Drop it, or make it 'categorical' in visible_units."
        )


def _is_number(text: str) -> bool:
    return text.strip().lstrip("+-").replace(".", "", 1).isdigit()


def refuse_row_numbers(rows: Rows, at: int) -> None:
    """Refuse a frame's column of whole numbers that are packed too tightly never to repeat."""
    n_rows = len(rows.index)
    if rows.table.names is None or n_rows < 50:
        return
    if n_rows - 1 <= rows.high[at] - rows.low[at] < 3 * n_rows and rows.low[at] % 1 == 0:
        values: Array = rows.table.dense((rows.index, slice(at, at + 1)))
        if (values == values.round()).all() and len(np.unique(values)) == n_rows:
            raise ValueError(
                f"{rows.table.describe(at)} numbers the rows, like an identifier. "
                "Drop it, or make it 'gaussian' in visible_units."
            )
