"""A layer of several unit types."""

from collections.abc import Callable, Sequence
from copy import copy

import numpy as np

from skbm._ops import Array, Noise, Out, Shape
from skbm.units._base import Beta, Evidence, Units


class Mixed(Units):
    """Several unit types interleaved in one layer.

    Parameters
    ----------
    parts : sequence of (Units, ndarray)
        Each type, with the sorted positions of its units in the layer.
    """

    def __init__(self, parts: Sequence[tuple[Units, Array]]) -> None:
        super().__init__(sum(units.width for units, _ in parts))
        self._parts = parts
        self._has_log_base = any(type(units).log_base is not Units.log_base for units, _ in parts)
        self.span = self._gather(lambda units, _: np.full(units.width, units.span))
        self.continuous = self._gather(lambda units, _: units.continuous)
        first = self._gather(lambda units, _: np.diff(units.variables, prepend=-1))
        self.variables = first.cumsum() - 1
        self.n_levels = self._gather(lambda units, _: units.n_levels[units.variables])[self.starts]

    @staticmethod
    def of(parts: Sequence[tuple[Units, Array]]) -> Units:
        """Return the parts as one layer: the only part itself, if there is just one."""
        parts = [part for part in parts if len(part[1])]
        return parts[0][0] if len(parts) == 1 else Mixed(parts)

    def _gather(self, compute: Callable[[Units, Array], Array], out: Out = None) -> Array:
        pieces = [compute(units, index) for units, index in self._parts]
        if out is None:
            leading = np.broadcast_shapes(*(piece.shape[:-1] for piece in pieces))
            like = next((piece for piece in pieces if type(piece) is not np.ndarray), pieces[0])
            shape = *leading, self.width
            out = np.empty_like(like, np.result_type(*pieces), "C", shape=shape)
        for piece, (_, index) in zip(pieces, self._parts, strict=True):
            out[..., index] = piece
        return out

    def mean(self, field: Array, out: Out = None) -> Array:
        return self._gather(lambda units, at: units.mean(field[..., at]), out)

    def noise(self, rng: Noise, shape: Shape) -> Array:
        return self._gather(lambda units, _: units.noise(rng, (*shape[:-1], units.width)))

    def sample(self, field: Array, noise: Array, out: Out = None) -> Array:
        return self._gather(
            lambda units, at: units.sample(field[..., at], noise[..., at]),
            np.empty_like(field) if out is None else out,
        )

    def log_normalizer(self, field: Array) -> Array:
        return self._gather(lambda units, at: units.log_normalizer(field[..., at]))

    def field_for(self, mean: Array) -> Array:
        return self._gather(lambda units, at: units.field_for(mean[..., at]))

    def contains(self, values: Array) -> Array:
        return self._gather(lambda units, at: units.contains(values[..., at]))

    def log_base(self, values: Array) -> Array | None:
        def part(units: Units, at: Array) -> Array:
            log_base = units.log_base(values[..., at])
            return np.zeros(len(at), values.dtype) if log_base is None else log_base

        return self._gather(part) if self._has_log_base else None

    @property
    def parameters(self) -> list[Array]:
        return [array for units, _ in self._parts for array in units.parameters]

    def move_parameters(self, move: Callable[[Array], Array]) -> None:
        super().move_parameters(move)
        for units, _ in self._parts:
            units.move_parameters(move)

    def learn(self, evidence: Evidence, rate: float) -> None:
        for units, at in self._parts:
            if units.parameters:
                units.learn(evidence.select(at), rate)

    def statistics(self, values: Array) -> Array:
        if not self.continuous.any():
            return values
        return self._gather(lambda units, at: units.statistics(values[..., at]))

    def smoothed(self, mean: Array, n_rows: float | Array) -> Array:
        return self._gather(lambda units, at: units.smoothed(mean[..., at], n_rows))

    def cancel_curvature(self, curvature: Array, mean: Array) -> Array:
        return self._gather(lambda units, at: units.cancel_curvature(curvature[at], mean[at]))

    def readout(self, states: Array) -> Array:
        return self._gather(lambda units, at: units.readout(states[..., at]))

    def expected_readout(self, field: Array) -> Array:
        return self._gather(lambda units, at: units.expected_readout(field[..., at]))

    def annealed(self, beta: Beta, variance: Array) -> Units:
        if not self.parameters:
            return self
        other = copy(self)
        other._parts = [(units.annealed(beta, variance[..., at]), at) for units, at in self._parts]
        vars(other).pop("blocks", None)
        return other

    def select(self, index: Array) -> Units:
        parts = []
        for units, at in self._parts:
            _, own, position = np.intersect1d(at, index, assume_unique=True, return_indices=True)
            parts += [(units.select(own), position)] if len(own) else []
        return Mixed.of(parts)

    def levels(self, variable: int) -> Array:
        start = self.starts[variable]
        units, at = next(part for part in self._parts if start in part[1])
        return units.levels(units.variables[at.searchsorted(start)])
