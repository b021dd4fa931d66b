"""Weighted states that stand for the posterior of each row."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from skbm import _ops as ops
from skbm._model.network import Selection, States
from skbm._model.sweep import update
from skbm._ops import Array, Noise
from skbm.units import Units


@dataclass
class Particles:
    """States as (rows, particles, units), whose weights add up to each row's probability.

    The `summed` units are not in `states`: given a particle they are independent,
    under the field that `field` returns for their layer.
    """

    log_weights: Array
    states: States
    units: list[Units]
    summed: Selection
    field: Callable[[int], Array]

    def mean(self, layer: int) -> Array:
        """Return the posterior mean of a layer's readout."""
        units = self.units[layer]
        values = units.readout(self.states[layer])
        if layer in self.summed:
            values = np.where(self.summed[layer], units.expected_readout(self.field(layer)), values)
        weights = ops.softmax(self.log_weights).astype(values.dtype)
        values = np.broadcast_to(values, (*weights.shape, values.shape[-1]))
        return (weights[:, None] @ values)[:, 0]

    def probabilities(self, layer: int, own: Array, levels: Array) -> Array:
        """Return the posterior over the `levels` of a free variable, whose units are `own`."""
        units = self.units[layer]
        if np.broadcast_to(self.summed.get(layer, False), self.states[layer].shape)[..., own].all():
            log_base = units.select(own).log_base(levels)
            log_odds = self.field(layer)[..., own] @ levels.T
            chances = ops.softmax(log_odds if log_base is None else log_odds + log_base.sum(axis=1))
        else:
            nearness = self.states[layer][..., own] @ levels.T - (levels**2).sum(axis=1) / 2
            chances = nearness.argmax(axis=-1)[..., None] == np.arange(len(levels))
        weights = ops.softmax(self.log_weights)
        return (weights[:, None] @ np.broadcast_to(chances, (*weights.shape, len(levels))))[:, 0]

    def draw_visible(self, n_draws: int, rng: Noise) -> Array:
        """Return (rows, n_draws, units) visible states from the posterior."""
        rows = np.arange(len(self.log_weights))[:, None]
        chosen = rng.choose(self.log_weights, n_draws)
        shape = (*self.log_weights.shape, self.units[0].width)
        visible = np.broadcast_to(self.states[0], shape)[rows, chosen]
        if 0 in self.summed:
            field = np.broadcast_to(self.field(0), shape)[rows, chosen]
            update(self.units[0], field, visible, self.summed[0], rng)
        return visible


def log_totals(posteriors: Iterable[tuple[Array, Particles]], n_rows: int) -> Array:
    """Collect each row's log total weight from (row numbers, particles) pairs."""
    totals = np.empty(n_rows)
    for rows, particles in posteriors:
        totals[rows] = ops.log_sum_exp(particles.log_weights)
    return totals


def by_pattern(missing: Array) -> list[tuple[Array, Array]]:
    """Group rows by which cells they lack, as (row numbers, pattern) pairs."""
    missing = np.asarray(missing)
    if not missing.any():
        return [(np.arange(len(missing)), missing[0])]
    return [(rows, missing[rows[0]]) for rows, _ in by_row(np.packbits(missing, axis=1))]


def by_row(keys: Array) -> list[tuple[Array, Array]]:
    """Group equal rows, as (row numbers, row) pairs."""
    distinct, group = np.unique(keys, axis=0, return_inverse=True)
    order = np.argsort(group.ravel(), kind="stable")
    groups = np.split(order, np.bincount(group.ravel()).cumsum()[:-1])
    return list(zip(groups, distinct, strict=False))
