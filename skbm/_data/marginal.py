"""The distribution of one numeric column: its bins, and where its values lie within them.

Ordered units model the bin. Within a bin the density is a fixed histogram of pieces, with a
little mass in the gaps between them and in two tails, so that every value has a finite score.
"""

from copy import copy
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from skbm._data.distribution import CellDistribution
from skbm._ops import Array

#: The deviation of a bin's second statistic, at most, as a share of that of its first.
_CURVATURE = 0.7
_MOST_PIECES, _SLICES = 64, 16
#: The end bins hold at least this many observations, so that one wild cell is not typical of one.
_LEAST_IN_END_BIN = 3
#: Observations credited to each side of a piece, where none was seen.
_UNSEEN = 0.25
#: The tails' survival falls as distance to this power.
_TAIL_POWER = 3
_MOST_DECIMALS, _MOST_UNROUND_STEPS = 8, 1000


class Sample(NamedTuple):
    """Distinct values in order, with their observations, and those that were exact repeats."""

    values: Array
    counts: Array
    ties: Array

    @classmethod
    def of(cls, values: Array, counts: Array, ties: Array) -> "Sample":
        distinct, at = np.unique(values, return_inverse=True)
        return cls(distinct, np.bincount(at, counts), np.bincount(at, ties))

    def joined(self, other: "Sample") -> "Sample":
        return Sample.of(*map(np.concatenate, zip(self, other, strict=True)))


@dataclass(eq=False)
class Marginal:
    #: For each piece: its bounds, its observations, its value if it has just one, and its bin.
    left: Array
    right: Array
    counts: Array
    tie: Array
    bins: Array
    #: For each bin: its statistics, its median, and the weight that its units have learned.
    statistics: Array
    typical: Array
    log_weights: Array
    low: float
    high: float
    #: The spacing of the grid that the values lie on, or 0; and their decimals, or -1.
    step: float
    decimals: int
    tail_scale: float
    #: The length that a repeated value off any grid counts as, so that its score is a density too.
    tie_width: float = 1.0

    @classmethod
    def fit(cls, sample: Sample, most_bins: int, n_statistics: int, precision: float) -> "Marginal":
        """Describe values that are exact to a relative `precision`."""
        values, counts, ties = sample
        total, cumulative = counts.sum(), counts.cumsum()
        scores, places, spread = _places(values, cumulative / total)
        # Normal scores resolve the bulk, and places keep gaps wide.
        along = scores + places
        # In a wide table, such as pixels, a column that seldom moves should weigh little.
        variance = counts @ scores**2 / total
        places = places * np.sqrt(variance) if n_statistics == 1 else (3 * places + scores) / 4
        # The number of bins that best estimates a smooth density grows as the cube root.
        most_pieces = int(min(_MOST_PIECES, 3 * total ** (1 / 3) + 1))
        n_bins = min(most_bins, most_pieces)
        is_scale = len(values) <= _MOST_PIECES and ties.sum() >= 3 * len(values)
        is_tie = (ties >= max(3, total / _MOST_PIECES)) | is_scale | (len(values) == 1)
        # The outermost values are left out of the span, as they would stretch every bin.
        first, last = cumulative.searchsorted(
            np.clip([2.5, total - 2.5], 0.1 * total * np.array([0, 9]), total * np.array([0.1, 1]))
        )
        along = (along - along[first]) / (along[last] - along[first] + 1e-9) * (1 - 2e-5) + 1e-5
        new_bin = np.diff(np.floor(along * n_bins)) > 0
        new_bin |= is_scale and len(values) <= most_bins
        new_piece = np.diff(np.floor(along * n_bins * (most_pieces // n_bins))) > 0
        new_piece |= new_bin | is_tie[1:] | is_tie[:-1]
        least = min(_LEAST_IN_END_BIN - 0.5, total / 10)
        new_bin &= (cumulative[:-1] >= least) & (total - cumulative[:-1] >= least)
        starts, bins = np.flatnonzero(np.r_[True, new_piece]), np.r_[0, new_bin.cumsum()]
        in_bin = np.bincount(bins, counts)
        step, decimals = _grid(values, precision)
        return cls(
            *_bounds(values, starts, is_tie[starts], step),
            np.add.reduceat(counts, starts),
            np.where(is_tie[starts], values[starts], np.nan),
            bins[starts],
            _statistics(np.bincount(bins, counts * places) / in_bin, in_bin / total, n_statistics),
            values[cumulative.searchsorted(in_bin.cumsum() - in_bin / 2 * (1 + 1e-9))],
            np.zeros(len(in_bin)),
            float(values[0]),
            float(values[-1]),
            step,
            decimals,
            spread,
            spread / 2 if len(values) > 1 else 1.0,
        )

    def plain(self) -> dict[str, object]:
        """Return the fields, as arrays and numbers."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def as_sample(self) -> Sample:
        """Return a few values that stand for those that were fitted."""
        is_tie = ~np.isnan(self.tie)
        inside = self.snapped(np.linspace(self.left, self.right, 9)[1::2])
        values = np.r_[np.where(is_tie, self.tie, inside).ravel(), self.low, self.high]
        counts, ties = (np.tile(self.counts * flag / 4, 4) for flag in (1, is_tie))
        return Sample.of(values, np.r_[counts, 1e-3, 1e-3], np.r_[ties, 0, 0])

    def sliced(self) -> tuple["Marginal", Array]:
        """Cut each piece into narrow bins; return those and the piece of each."""
        widths, is_tie = self.right - self.left, ~np.isnan(self.tie)
        n_points = (widths / self.step).round() if self.step else np.full(len(widths), _SLICES)
        sizes = np.where(is_tie, 1, n_points.clip(1, _SLICES)).astype(int)
        pieces = np.arange(len(sizes)).repeat(sizes)
        places = np.arange(len(pieces)) - (sizes.cumsum() - sizes)[pieces]
        start, stop = (
            np.round((places + end) * (n_points / sizes)[pieces]) / n_points[pieces].clip(1)
            for end in (0, 1)
        )
        left, right = (self.left[pieces] + share * widths[pieces] for share in (start, stop))
        middles = self.snapped((left + right) / 2)
        return replace(
            self,
            left=left,
            right=right,
            counts=self.counts[pieces] * (stop - start),
            tie=self.tie[pieces],
            bins=np.arange(len(pieces)),
            typical=np.where(is_tie[pieces], self.tie[pieces], middles),
        ), pieces

    def distribution(self, probabilities: Array) -> CellDistribution:
        """Share out the bins' probabilities among their slices."""
        slices, pieces = self.sliced()
        bins = self.bins[pieces]
        shares = slices.counts / np.bincount(bins, slices.counts)[bins]
        return CellDistribution(slices.typical, probabilities[:, bins] * shares)

    def taught_by(self, earlier: "Marginal") -> "Marginal":
        """Return these bins with the weights that `earlier` ones learned at the same places."""
        weights = np.interp(self.statistics[:, 0], earlier.statistics[:, 0], earlier.log_weights)
        return self.with_weights(weights)

    def with_weights(self, log_weights: Array) -> "Marginal":
        other = copy(self)
        other.log_weights = log_weights[: len(self.typical)].copy()
        return other

    @cached_property
    def _middles(self) -> Array:
        """The points that divide the gaps between pieces."""
        gaps = self.left[1:] - self.right[:-1]
        return self.right[:-1] + (
            np.floor(gaps / self.step / 2 + 0.1) * self.step if self.step else gaps / 2
        )

    @cached_property
    def cuts(self) -> Array:
        """The points that divide the bins."""
        return self._middles[np.diff(self.bins) > 0]

    @cached_property
    def _slots(self) -> tuple[Array, Array, Array]:
        """Return the bounds, widths and masses of each piece and of the gaps beside it."""
        edges = np.c_[np.r_[-np.inf, self._middles], self.left, self.right].ravel()
        edges = np.maximum.accumulate(edges)
        widths = np.diff(edges, append=np.inf).reshape(-1, 3)
        # A gap that is narrower than the spacing of the values beside it is nothing special.
        spacing = (widths[:, 1] / self.counts)[:, None]
        masses = _UNSEEN * np.minimum(widths, spacing) / spacing.clip(1e-300)
        masses[:, 1] = self.counts
        if not self.step:
            widths[~np.isnan(self.tie), 1] = self.tie_width
        return edges, widths, masses

    @cached_property
    def frequencies(self) -> Array:
        masses = np.bincount(self.bins, self._slots[2].sum(axis=1))
        return masses / masses.sum()

    def log_density(self, values: Array) -> Array:
        """Return log p(value | its bin); 0 for NaN."""
        edges, widths, masses = self._slots
        shares = masses / (self.frequencies * masses.sum())[self.bins, None]
        densities = (shares / np.where(np.isinf(widths), 1, widths.clip(1e-300))).ravel()
        slots = edges.searchsorted(values, "right") - 1
        result = np.log(densities.clip(1e-300))[slots]
        for piece, beyond, distances in (
            (0, slots == 0, self.left[0] - values),
            (-1, slots == len(edges) - 1, values - self.right[-1]),
        ):
            if beyond.any():
                # This scale starts the tail below the piece that it borders.
                scale = max(self.tail_scale, (self.right - self.left)[piece] / self.counts[piece])
                result[beyond] += _log_tail(distances[beyond] / scale, self.step / scale) - np.log(
                    scale
                )
        return np.where(np.isnan(values), 0, result)

    def draw(self, bins: Array, rng: np.random.Generator) -> Array:
        """Draw a value in each bin, from the pieces alone, so that it is like one that was seen."""
        totals = np.r_[0, np.bincount(self.bins, self.counts).cumsum()]
        bins = np.minimum(bins, len(totals) - 2).astype(int)
        points = rng.uniform(totals[bins], totals[bins + 1])
        pieces = self.counts.cumsum().searchsorted(points).clip(max=len(self.counts) - 1)
        inside = self.snapped(rng.uniform(self.left[pieces], self.right[pieces]))
        return np.where(np.isnan(self.tie[pieces]), inside, self.tie[pieces])

    def snapped(self, values: Array) -> Array:
        """Return the nearest values on the grid and within the range."""
        if self.step:
            values = self.low + np.round((values - self.low) / self.step) * self.step
        return (values.round(self.decimals) if self.decimals >= 0 else values).clip(
            self.low, self.high
        )


def _places(values: Array, cumulative: Array) -> tuple[Array, Array, float]:
    """Return each value's normal score and its place, and the spread of the values.

    A place is the value itself near the median, and its logarithm beyond a few spreads. Both have
    mean 0 and the variance of the scores, which is 1 less what ties take away.
    """
    shares = np.diff(cumulative, prepend=0)
    if len(values) == 1:
        return np.zeros(1), np.zeros(1), max(abs(float(values[0])), 1.0)
    density = np.exp(-(ndtri(cumulative[:-1].clip(0, 1)) ** 2) / 2) / np.sqrt(2 * np.pi)
    scores = -np.diff(np.r_[0, density, 0]) / shares
    deviations = values - values[cumulative.searchsorted(0.5 - 1e-9)]
    distances = np.sort(abs(deviations)), shares[abs(deviations).argsort(kind="stable")]
    off_median = distances[1][1:].cumsum()
    spread = float(distances[0][1 + off_median.searchsorted(0.68 * off_median[-1])])
    softened = np.arcsinh(deviations / (3 * spread))
    softened -= shares @ softened
    softened *= np.sqrt((shares @ scores**2) / (shares @ softened**2))
    return scores, softened, spread


def _statistics(places: Array, shares: Array, n_statistics: int) -> Array:
    """Return the bins' places, and what their squares add to those."""
    places = places - shares @ places
    variance = shares @ places**2
    squares = (places**2 - variance) / np.sqrt(2)
    squares -= places * (shares @ (squares * places)) / (variance + 1e-12)
    squares *= _CURVATURE * min(1, np.sqrt(variance / (shares @ squares**2 + 1e-12)))
    return np.c_[places, squares * (len(places) > 2)][:, :n_statistics]


def _grid(values: Array, precision: float) -> tuple[float, int]:
    """Return the spacing of a grid that holds the values, or 0; and their decimals, or -1."""
    if len(values) == 1:
        return 0.0, -1
    for decimals in range(_MOST_DECIMALS + 1):
        scaled = values * 10.0**decimals
        rounding = 4 * precision * abs(scaled)
        if (decimals and rounding.max() > 0.1) or abs(scaled).max() > 2**53:
            break
        if (abs(scaled - scaled.round()) <= rounding).all():
            steps = np.gcd.reduce(np.diff(scaled.round()).astype(np.int64))
            return float(steps / 10**decimals), decimals
    n_steps = np.round(np.diff(values) / np.diff(values).min()).cumsum()
    step = float((values[-1] - values[0]) / n_steps[-1])
    fits = (
        n_steps[-1] <= _MOST_UNROUND_STEPS
        and abs((values[1:] - values[0]) / step - n_steps).max() < 1e-3
    )
    return step if fits else 0.0, -1


def _bounds(values: Array, starts: Array, is_tie: Array, step: float) -> tuple[Array, Array]:
    """Return the bounds of pieces, which reach past their values by about their own spacing."""
    sizes = np.diff(starts, append=len(values))
    lows, highs = values[starts], values[starts + sizes - 1]
    gaps = lows[1:] - highs[:-1]
    before, after = np.r_[np.inf, gaps], np.r_[gaps, np.inf]
    nearest = np.minimum(before, after)
    # A value that has been through float32 is still that value.
    least = step / 2 if step else np.minimum(1e-6 * abs(lows) + 1e-300, nearest / 4)
    reach = np.where(sizes > 1, 2 * (highs - lows) / (sizes - 1).clip(1), nearest)
    reach[is_tie] = 0
    extents = [np.minimum(reach, np.where(np.isinf(gap), 0, gap / 2)) for gap in (before, after)]
    if step:
        extents = [(np.floor(extent / step - 0.25).clip(0) + 0.5) * step for extent in extents]
    return lows - np.maximum(extents[0], least), highs + np.maximum(extents[1], least)


def _log_tail(distances: Array, step: float) -> Array:
    """Return the log-density of a Lomax tail; on a grid, its mean over the cell of each point."""
    if not step:
        return np.log(_TAIL_POWER) - (_TAIL_POWER + 1) * np.log1p(distances)
    starts = 1 + np.floor(distances / step) * step
    in_cell = -np.expm1(-_TAIL_POWER * np.log1p(step / starts))
    return np.log(in_cell / step) - _TAIL_POWER * np.log(starts)
