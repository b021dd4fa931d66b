"""The distribution of a number: a mixture of two logistics, reweighted piece by piece.

One logistic is on a linear scale and one on a logarithmic scale, so that both sums and products
of other columns can be followed closely. The weights of the pieces give it any other shape.
"""

from dataclasses import dataclass

import numpy as np

from skbm import _ops as ops
from skbm._data.marginal import Marginal
from skbm._ops import Array

N_SCALES = 2
#: A cell's outputs are a shift, a log width and a log share for each scale, then piece weights.
N_SHAPE = 3 * N_SCALES
#: The linear scale bends beyond this many deviations, so that one wild value cannot dominate.
_LINEAR_RANGE = 8
#: Mass that every piece has wherever the logistics lie.
_FLOOR = 1e-6
_FAR = 1e4
_NARROWEST, _WIDEST = -5, 3


class Number:
    """A numeric column: its two scales, and the narrow slices that its pieces are cut into."""

    def __init__(self, marginal: Marginal) -> None:
        self.slices, self.piece_of = marginal.sliced()
        values, counts = self.slices.typical, self.slices.counts

        def quantile(of: Array, weights: Array, share: float) -> float:
            order = of.argsort()
            return float(of[order][weights[order].cumsum().searchsorted(share * weights.sum())])

        def moments(of: Array) -> tuple[Array, Array]:
            mean = np.average(of, 0, counts)
            deviation = np.sqrt(np.average((of - mean) ** 2, 0, counts))
            return mean, np.where(deviation > 0, deviation, 1)

        mean, deviation = moments(values)
        origin = 0.0 if marginal.low >= 0 else quantile(values, counts, 0.5)
        distances = abs(values - origin)
        is_off = distances > 0
        small = quantile(distances[is_off], counts[is_off], 0.1) if is_off.any() else 1.0
        # Where the logarithm gives way to a line: well below positive values, and near 0 if that
        # occurs. Values of both signs need only their tails drawn in.
        knee = small * (0.1 if marginal.low > 0 else 1 if marginal.low == 0 else 5)
        self._origins, self._knees = np.r_[mean, origin], np.r_[_LINEAR_RANGE * deviation, knee]
        self._location, self._spread = moments(self._bent(values))
        self.frequencies = np.bincount(self.piece_of, counts) / counts.sum()
        #: The bounds of the slices, and of the pieces, on both scales.
        self.edges = np.pad(self.scaled(self.slices.cuts), [(1, 1), (0, 0)])
        self.edges[[0, -1]] = [[-_FAR], [_FAR]]
        self.piece_edges = self.edges[np.flatnonzero(np.diff(self.piece_of, prepend=-1, append=-1))]
        #: Each slice's part of its piece's floor.
        self.floors = _FLOOR / np.bincount(self.piece_of)[self.piece_of]

    def _bent(self, values: Array) -> Array:
        return np.arcsinh((values[:, None] - self._origins) / self._knees)

    def scaled(self, values: Array) -> Array:
        """Return values on both scales, where the column has mean 0 and variance 1."""
        return (self._bent(values) - self._location) / self._spread

    def first_weights(self) -> Array:
        """Return log weights that go half of the way from a logistic to the column's shape."""
        masses = np.diff(ops.sigmoid(self.piece_edges / 0.58), axis=0).mean(axis=1)
        return np.log(self.frequencies / (masses + 0.003 * self.frequencies)) / 2


@dataclass
class Logistics:
    """The distributions of some cells. Arrays are (cells, scales), or (cells, pieces)."""

    locations: Array
    widths: Array
    shares: Array
    weights: Array
    #: What turns a slope in the location or in the log width into one in the outputs.
    _chain: tuple[Array, Array]

    @classmethod
    def of(cls, outputs: Array, means: Array, deviations: Array) -> "Logistics":
        """Adjust normal distributions with these `means` and `deviations` by network `outputs`."""
        shifts, log_widths, log_shares = np.split(outputs[:, :N_SHAPE], 3, axis=1)
        bounded = log_widths.clip(_NARROWEST, _WIDEST)
        log_weights = outputs[:, N_SHAPE:]
        return cls(
            means + deviations * shifts,
            deviations / 2 * np.exp(bounded),
            ops.softmax(log_shares),
            np.exp((log_weights - log_weights.max(axis=1, keepdims=True)).clip(-40)),
            (deviations, bounded == log_widths),
        )

    def _standardised(self, edges: Array) -> Array:
        """Place (cells, scales, edges) in each cell's logistics."""
        return (edges - self.locations[..., None]) / self.widths[..., None]

    def _masses(self, cumulative: Array) -> Array:
        return np.diff((self.shares[:, None] @ cumulative)[:, 0]).clip(0)

    def probabilities(self, number: Number) -> Array:
        """Return the probability of each slice of the column that all these cells are in."""
        masses = self._masses(ops.sigmoid(self._standardised(number.edges.T)))
        masses += number.floors
        masses *= self.weights[:, number.piece_of]
        return masses / masses.sum(axis=1, keepdims=True)

    def gradient(self, piece_edges: Array, pieces: Array, edges: Array, floors: Array) -> Array:
        """Return the slope in the outputs of the log-probability of each cell's own slice.

        That slice lies in `pieces`, between `edges`. With F for the mixture's distribution
        function, its mass and the total are both sums of c * F over some edges.
        """
        places = self._standardised(np.concatenate([piece_edges, edges], axis=2)).clip(-30, 30)
        cumulative = ops.sigmoid(places)
        masses = self._masses(cumulative)
        weighted = (masses[:, :-2] + _FLOOR) * self.weights
        total, own = weighted.sum(axis=1, keepdims=True), masses[:, -1:] + floors[:, None]
        steps = np.diff(self.weights / total, prepend=np.float32(0), append=np.float32(0))
        c = np.concatenate([steps, -1 / own, 1 / own], axis=1)[..., None]
        density = cumulative * (1 - cumulative)
        by_share = self.shares * (cumulative @ c)[..., 0]
        by_piece = weighted / -total
        by_piece[np.arange(len(pieces)), pieces] += 1
        slopes = [
            -self.shares * (density @ c)[..., 0] / self.widths * self._chain[0],
            -self.shares * ((density * places) @ c)[..., 0] * self._chain[1],
            by_share - self.shares * by_share.sum(axis=1, keepdims=True),
            by_piece,
        ]
        return np.concatenate(slopes, axis=1)
