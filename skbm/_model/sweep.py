"""The one sweep behind Gibbs sampling, mean field and autoregressive sampling."""

from functools import lru_cache
from typing import Any

import numpy as np

from skbm import _ops as ops
from skbm._model.colouring import Colouring
from skbm._model.network import Network, Selection, States
from skbm._ops import Array, Noise
from skbm.units import Units

#: Passes over a block in training on a device, which cannot be asked whether they have settled.
_BLIND_PASSES = 6
_MANY_ROWS = 200


def sweep(
    network: Network, states: States, free: Selection, rng: Noise | None, tolerance: float = 0.0
) -> None:
    """Update the `free` units in place, layer by layer in the order given.

    Each unit takes a draw from its conditional distribution, or with no `rng`
    its conditional mean, to within `tolerance`.
    """
    for layer, mask in free.items():
        lateral = network.couplings.get((layer, layer))
        # A layer that is redrawn whole can hold its own field meanwhile.
        scratch = states[layer] if mask is True and lateral is None else None
        field = network.field(layer, states, scratch)
        units = network.units[layer]
        if network.colouring and not layer and mask is True and rng and network.beta is None:
            states[0] = _by_colour(units, field, states[0], network.colouring, rng)
        else:
            update(units, field, states[layer], mask, rng, lateral, network.beta, tolerance)


def _by_colour(units: Units, field: Array, state: Array, colouring: Colouring, rng: Noise) -> Array:
    """Return the next state, in column order: sparse products need each unit's chains together."""
    by_unit = np.ascontiguousarray(state.T)
    for members, couplings in colouring:
        total = couplings @ by_unit
        total += field.T[members]
        by_unit[members] = units.sample(total, units.noise(rng, total.shape), total)
    return by_unit.T


def update(
    units: Units,
    field: Array,
    state: Array,
    mask: Any,
    rng: Noise | None,
    lateral: Array | None = None,
    beta: Any = None,
    tolerance: float = 0.0,
) -> None:
    """Update one layer in place, exactly as if its units took turns in order."""
    noise = None if rng is None else units.noise(rng, state.shape)
    if lateral is None:
        _respond(units, field, noise, state, mask, out=state)
        return
    # Bins are costly, so with many rows it pays to draw each cell just once.
    is_costly = bool(units.parameters) and state.size >= _MANY_ROWS * units.width
    if is_costly and beta is None and type(state) is np.ndarray:
        _by_variable(units, field, noise, state, mask, lateral)
        return
    for block, block_units in units.blocks:
        incoming = ops.matmul(state, lateral[:, block])
        state[..., block] = _take_turns(
            block_units,
            field[..., block] + (incoming if beta is None else beta * incoming),
            None if noise is None else noise[..., block].copy(),
            state[..., block].copy(),
            mask if mask is True else mask[..., block],
            lateral[block, block] * _above_diagonal(block_units.width),
            beta,
            max(tolerance, float(np.finfo(state.dtype).eps) ** 0.6),
        )


def _by_variable(
    units: Units, field: Array, noise: Array | None, state: Array, mask: Any, lateral: Array
) -> None:
    field, is_free = np.broadcast_to(field, state.shape), np.broadcast_to(mask, state.shape)
    noise = None if noise is None else np.broadcast_to(noise, state.shape)
    for block, block_units in units.blocks:
        for place, alone in block_units.singles:
            own = slice(block.start + place.start, block.start + place.stop)
            rows = ... if mask is True else np.nonzero(is_free[..., own.start])
            free = state[rows]
            if free.size:
                total = field[..., own][rows] + ops.matmul(free, lateral[:, own])
                drawn = None if noise is None else noise[..., own][rows]
                state[..., own][rows] = _respond(alone, total, drawn, free, True)


@lru_cache(64)
def _above_diagonal(width: int) -> Array:
    return np.triu(np.ones((width, width), np.float32), 1)


def _take_turns(
    units: Units,
    field: Array,
    noise: Array | None,
    old: Array,
    mask: Any,
    from_earlier: Array,
    beta: Any,
    tolerance: float,
) -> Array:
    """Solve a block's sequential update as a triangular fixed point.

    With the noise drawn, a unit depends only on the new states of earlier units. Pass
    k therefore settles variable k at the latest, and in practice a few passes settle all.
    """
    n_passes = len(units.starts) if ops.may_wait() else min(len(units.starts), _BLIND_PASSES)
    new = _respond(units, field, noise, old, mask)
    for _ in range(n_passes - 1):
        shifted = ops.matmul(new - old, from_earlier)
        if beta is not None:
            shifted *= beta
        shifted += field
        previous, new = new, _respond(units, shifted, noise, old, mask, out=shifted)
        previous -= new
        if ops.may_wait() and np.abs(previous, previous).max() <= tolerance:
            break
    return new


def _respond(
    units: Units, field: Array, noise: Array | None, old: Array, mask: Any, out: Array | None = None
) -> Array:
    target = out if mask is True else None
    new = units.mean(field, target) if noise is None else units.sample(field, noise, target)
    if mask is True:
        return new
    if out is None:
        return np.where(mask, new, old)
    out[...] = np.where(mask, new, old)
    return out
