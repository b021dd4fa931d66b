"""Read the `visible_units` parameter."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from skbm._data.tables import Table

KINDS = ("bernoulli", "spin", "gaussian", "categorical")


def declared_kinds(visible_units: Any, table: Table) -> tuple[list[str], dict[int, int]]:
    """Return each column's kind or "auto", and the first column of each one-hot member."""
    n_columns = table.values.shape[1]
    groups: dict[int, int] = {}
    if isinstance(visible_units, str):
        kinds = [visible_units] * n_columns
    elif isinstance(visible_units, Mapping):
        kinds = ["auto"] * n_columns
        for key, kind in visible_units.items():
            is_block = isinstance(key, tuple | range)
            members = [_position(name, table) for name in (key if is_block else [key])]
            if is_block and kind == "categorical":
                groups |= dict.fromkeys(members, min(members))
            for member in members:
                if kinds[member] != "auto":
                    raise ValueError(f"{table.describe(member)} is named twice in visible_units.")
                kinds[member] = kind
    else:
        kinds = list(visible_units) if hasattr(visible_units, "__iter__") else [visible_units]
    for kind in kinds:
        if not isinstance(kind, str) or kind not in ("auto", *KINDS):
            raise ValueError(f"visible_units takes 'auto' or one of {KINDS}; got {kind!r}.")
    if len(kinds) != n_columns:
        raise ValueError(f"visible_units has {len(kinds)} entries, but X has {n_columns} columns.")
    return [str(kind) for kind in kinds], groups


def _position(name: Any, table: Table) -> int:
    if table.names is not None and name in table.names:
        return table.names.index(name)
    if isinstance(name, Integral) and 0 <= int(name) < table.values.shape[1]:
        return int(name)
    raise ValueError(f"visible_units names {name!r}, which is not a column of X.")
