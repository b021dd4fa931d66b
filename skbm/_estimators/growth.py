"""Carry a model over to more data, whose columns may hold values that it has not seen."""

from dataclasses import replace

import numpy as np

from skbm._core.network import Network
from skbm._core.ops import Array
from skbm._data.columns import Column, extended
from skbm._data.encoding import Encoding
from skbm._data.tables import Table


def widened(old: Encoding, columns: list[Column], table: Table) -> tuple[Encoding, Array | None]:
    """Return an encoding that also covers `columns`, and each unit's old place or -1.

    The places are None if no unit has changed.
    """
    merged = [
        extended(*pair, table.describe(at))
        for at, pair in enumerate(zip(old.columns, columns, strict=True))
    ]
    if merged == old.columns:
        return old, None
    encoding = Encoding(merged)
    old_keys, keys = old.unit_keys(), encoding.unit_keys()
    places = {key: place for place, key in enumerate(old_keys)}
    return encoding, None if keys == old_keys else np.array([places.get(key, -1) for key in keys])


def transplanted(old: Network, fresh: Network, places: Array, old_rates: Array) -> Network:
    """Return `old` on the visible units of `fresh`. New units begin uncoupled."""
    kept, origin = places >= 0, places[places >= 0]
    # Units that are gone leave their average effect behind in the biases.
    gone = old_rates.copy()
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
