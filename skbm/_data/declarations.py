"""Read the `visible_units` parameter."""

from collections.abc import Hashable, Mapping
from numbers import Integral
from typing import Any

from skbm._data.frames import Table
from skbm.units import Bernoulli, Categorical, Gaussian, Ordered, Spin, Units

#: The name of a unit type, "auto", or a user's own type.
Kind = str | type[Units]

KINDS = ("bernoulli", "spin", "ordered", "gaussian", "categorical", "count")
_NAMES: dict[type, str] = dict(
    zip((Bernoulli, Spin, Ordered, Gaussian, Categorical), KINDS, strict=False)
)


def is_auto(visible_units: object) -> bool:
    return isinstance(visible_units, str) and visible_units == "auto"


def declared_kinds(visible_units: object, table: Table) -> tuple[list[Kind], dict[int, int]]:
    """Return each column's kind or "auto", and the first column of each one-hot member."""
    n_columns = table.values.shape[1]
    groups: dict[int, int] = {}
    if isinstance(visible_units, str | type):
        kinds: list[Any] = [visible_units] * n_columns
    elif isinstance(visible_units, Mapping):
        kinds = ["auto"] * n_columns
        for key, kind in visible_units.items():
            is_block = isinstance(key, tuple | range)
            members = [
                position(name, table.names, n_columns, "visible_units")
                for name in (key if is_block else [key])
            ]
            if is_block and kind == "categorical":
                groups |= dict.fromkeys(members, min(members))
            for member in members:
                if kinds[member] != "auto":
                    raise ValueError(f"{table.describe(member)} is named twice in visible_units.")
                kinds[member] = kind
    else:
        kinds = list(visible_units) if hasattr(visible_units, "__iter__") else [visible_units]
    kinds = [_NAMES.get(kind, kind) if isinstance(kind, type) else kind for kind in kinds]
    for kind in kinds:
        is_discrete_type = isinstance(kind, type) and issubclass(kind, Units) and kind.states
        if not is_discrete_type and not (isinstance(kind, str) and kind in ("auto", *KINDS)):
            raise ValueError(
                f"visible_units takes 'auto', one of {KINDS}, or a subclass of Units that has "
                f"states; got {kind!r}."
            )
    if len(kinds) != n_columns:
        raise ValueError(f"visible_units has {len(kinds)} entries, but X has {n_columns} columns.")
    return [kind if isinstance(kind, type) else str(kind) for kind in kinds], groups


def position(name: object, names: list[Hashable] | None, n_columns: int, parameter: str) -> int:
    """Return the position of a column that a `parameter` gives by name or by position."""
    if names is not None and name in names:
        return names.index(name)
    if isinstance(name, Integral) and 0 <= int(name) < n_columns:
        return int(name)
    raise ValueError(f"{parameter} names {name!r}, which is not a column of X.")
