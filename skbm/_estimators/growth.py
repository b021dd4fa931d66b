"""Carry a model over to more data, whose columns may hold values that it has not seen."""

from dataclasses import replace

import numpy as np

from skbm._data.encoding import Encoding
from skbm._data.frames import Table
from skbm._data.schema import Column, binary_column, gaussian_column, with_levels
from skbm._model.network import Network
from skbm._ops import Array

#: A Gaussian column starts afresh if a chunk's bulk lies this many spreads from its centre.
_FAR = 4


def widened(
    old: Encoding, found: list[list[Column]], table: Table
) -> tuple[Encoding, Array | None]:
    """Return an encoding that also covers each list of columns, and each unit's old place or -1.

    The places are None if no unit has changed.
    """
    merged = old.columns
    for columns in found:
        merged = [
            _extended(*pair, table.describe(at))
            for at, pair in enumerate(zip(merged, columns, strict=True))
        ]
    if merged == old.columns:
        return old, None
    encoding = Encoding(merged)
    old_keys, keys = old.unit_keys(), encoding.unit_keys()
    places = {key: place for place, key in enumerate(old_keys)}
    return encoding, None if keys == old_keys else np.array([places.get(key, -1) for key in keys])


def _extended(old: Column, new: Column, name: str) -> Column:
    """Return a fitted column, widened if need be to cover more data, which `new` describes."""
    if old.is_empty or new.is_empty or old.group is not None:
        return new if old.is_empty else old
    if bool(old.labels) != bool(new.labels):
        raise ValueError(f"{name} holds text in one part of the data and numbers in another.")
    if old.kind == "categorical":
        return with_levels(old, sorted({*(old.labels or old.levels), *(new.labels or new.levels)}))
    if old.kind == "gaussian" and old.low < old.high:
        return _rescaled(old, new)
    values = {old.low, old.high, new.low, new.high}
    between = old.between or new.between or len(values) > 2
    seen = old._replace(low=min(values), high=max(values), between=between)
    fits = values <= set(old.levels) and not new.between
    if len(values) == 1 or fits or (old.levels and not old.guessed):
        return seen
    if new.kind == "gaussian" and new.low < new.high:
        return new._replace(low=seen.low, high=seen.high, between=between)
    if len(values) == 2 and old.guessed:
        return binary_column(seen, seen.low, seen.high)
    return _spanning(seen, seen.low, seen.high, np.inf)


def _rescaled(old: Column, new: Column) -> Column:
    shift = abs(new.location - old.location)
    if new.low == new.high and shift > old.reach:
        return old
    width = new.spread if new.low < new.high else 0
    if shift + width <= _FAR * old.spread:
        return old
    low = min(old.location - old.spread, new.location - width)
    high = max(old.location + old.spread, new.location + width)
    return _spanning(old, low, high, max(old.reach, new.reach) + shift)


def _spanning(column: Column, low: float, high: float, reach: float) -> Column:
    spread = (high - low) / 2
    return gaussian_column(column, low + spread, spread, spread / 8, reach)


def transplanted(old: Network, fresh: Network, places: Array, old_means: Array) -> Network:
    """Return `old` on the visible units of `fresh`. New units begin uncoupled."""
    kept, origin = places >= 0, places[places >= 0]
    # Units that are gone leave their average effect behind in the biases.
    gone = old_means.copy()
    gone[origin] = 0
    biases, couplings = list(old.biases), dict(old.couplings)
    for (low, high), coupling in old.couplings.items():
        if low == 0:
            biases[high] = biases[high] + gone @ coupling
            couplings[low, high] = np.zeros((len(places), fresh.units[high].width))
            if high:
                couplings[low, high][kept] = coupling[origin]
            else:
                couplings[low, high][np.ix_(kept, kept)] = coupling[np.ix_(origin, origin)]
    units = fresh.units[0]
    biases[0] = np.where(kept, biases[0][places], fresh.biases[0])
    # A new category joins its old siblings as the least likely of them.
    least = np.minimum.reduceat(np.where(kept, biases[0], np.inf), units.starts)[units.variables]
    biases[0] = np.where(kept | np.isinf(least), biases[0], least)
    return replace(fresh, biases=biases, couplings=couplings)
