"""Centred gradient ascent, plain, whitened or with Adam's step sizes."""

from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from skbm import _ops as ops
from skbm._learn.config import Steps
from skbm._learn.state import OptimizerState
from skbm._model.network import Pair
from skbm._ops import Array, Noise

_RANK = 32
_FLOOR = 0.25
_ADAM_MEMORY, _ADAM_EPSILON = 0.99, 1e-5


@dataclass
class Group:
    """Parameters whose gradient is a weighted sum over the rows of a few factors.

    For weights w, bias i has gradient ``w @ factors[i]`` and coupling (i, j) has
    ``factors[i].T @ (w[:, None] * factors[j])``, within its mask. Factors with a
    centre are unit states; the others are residuals, whose mean is near 0 anyway.
    """

    biases: dict[int, Array]
    couplings: dict[Pair, Array]
    centres: dict[int, Array]
    spans: dict[int, float | Array]
    masks: dict[Pair, Array] = field(default_factory=dict)


class Optimizer:
    """Steps one group.

    Centring (Montavon and Müller 2012) takes each step as if the states had zero mean.
    Whitening also damps the few directions in which they vary most. Those set the
    largest stable rate, so damping them lets one rate suit any data.
    """

    def __init__(
        self, group: Group, method: str, steps: Steps, state: OptimizerState, rng: Noise
    ) -> None:
        self.group, self._steps, self._state, self._rng = group, steps, state, rng
        self._whitens, self._adapts = method == "whitened", method == "adam"
        for at, centre in group.centres.items():
            state.centres.setdefault(at, ops.put(centre.astype(np.float32)))
        self.centres = state.centres
        self._inverse_spans = {
            at: np.asarray(1 / span, np.float32)
            for at, span in group.spans.items()
            if np.any(span != 1)
        }
        self._inverse_squares = {
            at: np.asarray(value**2) for at, value in self._inverse_spans.items()
        }
        self._dense = [pair for pair in group.couplings if self._adapts or pair in group.masks]
        self._factored = [
            (*pair, coupling, ops.zeros(coupling.shape, np.float32))
            for pair, coupling in group.couplings.items()
            if pair not in self._dense
        ]
        self._low_rank = state.low_rank
        self._preconditioned = {*self._inverse_spans, *(self.centres if self._whitens else ())}
        self._clipping: Any = 1.0

    def step(self, factors: list[Array], weights: Array, rate: float) -> None:
        """Move the parameters along the gradient that `factors` and `weights` describe."""
        centres, biases, rate = self.centres, self.group.biases, rate * self._clipping
        factors = list(factors)
        for at, centre in centres.items():
            factors[at] = factors[at] - centre
        if self._steps.trust < np.inf and not self._adapts:
            rate *= self._trusted_share(factors, weights, rate)
        for pair in self._dense:
            gradient = ops.matmul(factors[pair[0]].T, factors[pair[1]] * weights[:, None])
            direction = self._direction(pair, gradient)
            self._move(pair, np.multiply(direction, rate, direction))
        if self._adapts:
            for at, bias in biases.items():
                bias += rate * self._adam(at, weights @ factors[at]) / self.group.spans[at]
            return
        # Preconditioning the factors preconditions their product, at a fraction of the cost.
        for at in self._preconditioned:
            factors[at] = self._precondition(at, factors[at])
        weights = weights * rate
        # Each bias moves by its own gradient, less what keeps its field at the centres in place.
        shares = dict.fromkeys(
            biases, weights * self._steps.bias_share if self._whitens else weights
        )
        for left, right, coupling, scratch in self._factored:
            weighted = factors[right] * weights[:, None]
            coupling += ops.matmul(factors[left].T, weighted, scratch)
            if right in centres and left in biases:
                shares[left] = shares[left] - weighted.dot(centres[right])
            if left in centres and right in biases:
                shares[right] = shares[right] - weights * factors[left].dot(centres[left])
        for at, bias in biases.items():
            bias += shares[at].dot(factors[at])

    def _trusted_share(self, centred: list[Array], weights: Array, rate: float) -> float:
        gaps = [weights @ factor for factor in centred]
        sizes = [gap @ self._precondition(at, gap) for at, gap in enumerate(gaps)]
        effect = rate * (sum(sizes) + sum(sizes[i] * sizes[j] for i, j in self.group.couplings))
        return self._steps.trust / np.maximum(effect, self._steps.trust)

    def observe(self, factors: list[Array]) -> None:
        """Follow the mean of each state factor, and its leading directions."""
        share, variances = min(0.2, len(factors[0]) / 200), []
        for at, factor in enumerate(factors):
            if at in self.centres:
                self.centres[at] += share * (factor.mean(axis=0) - self.centres[at])
                factor = factor - self.centres[at]
                if self._whitens:
                    self._track(at, factor * self._inverse_spans.get(at, 1), share)
            if self._whitens:
                variances.append(np.vdot(factor, self._precondition(at, factor)) / len(factor))
        if variances:
            # The noise of a step grows with the variance that whitening leaves on both sides.
            products = (variances[i] * variances[j] for i, j in self.group.couplings)
            noise = reduce(np.maximum, products, np.float32(1))
            self._clipping = np.minimum(
                self._steps.noise_limit / noise**0.5, float(self._steps.ceiling)
            )

    def penalise(self, l2: float, l1: float, rate: float) -> None:
        """Shrink the couplings, at a `rate` that covers every step since the last call."""
        for pair, coupling in self.group.couplings.items():
            if not (l1 or self._whitens or self._adapts or pair[0] == pair[1]):
                # The common case needs no clipping, and so a third of the passes.
                left, right = (self._inverse_squares.get(at, np.float32(1)) for at in pair)
                shrinkage = np.reshape(left * np.float32(l2 * rate), (-1, 1)).clip(max=1)
                self._move(pair, coupling * (-shrinkage * right))
                continue
            gradient = coupling * -l2
            if l1:
                gradient -= np.sign(coupling) * l1
            change = self._direction(pair, gradient, learn=False)
            change *= rate * self._clipping
            limit = abs(coupling)
            self._move(pair, np.minimum(np.maximum(change, -limit), limit))

    def _precondition(self, at: int, rows: Array) -> Array:
        inverse_span = self._inverse_spans.get(at)
        if at not in self._low_rank:
            return rows if inverse_span is None else rows * self._inverse_squares[at]
        basis, damping = self._low_rank[at]
        if inverse_span is not None:
            rows = rows * inverse_span
        damped = (rows @ basis) @ damping
        np.subtract(rows, damped, damped)
        return damped if inverse_span is None else np.multiply(damped, inverse_span, damped)

    def _direction(self, pair: Pair, gradient: Array, learn: bool = True) -> Array:
        """Turn a coupling's full gradient into the direction to move in."""
        left, right = pair
        mask = self.group.masks.get(pair)
        # Masking first as well keeps forbidden entries from leaking into allowed ones.
        if mask is not None:
            gradient *= mask
        if not self._adapts:
            gradient = self._precondition(left, self._precondition(right, gradient).T).T
        else:
            gradient = self._adam(pair, gradient, learn)
            for at, shape in ((left, (-1, 1)), (right, -1)):
                if at in self._inverse_spans:
                    gradient *= self._inverse_spans[at].reshape(shape)
        if left == right:
            gradient = gradient + gradient.T
            gradient *= self._steps.lateral_share / 2
        return gradient if mask is None else np.multiply(gradient, mask, gradient)

    def _move(self, pair: Pair, change: Array) -> None:
        """Change a coupling, and the biases so that fields at the centres stay put."""
        self.group.couplings[pair] += change
        for at, other, oriented in ((*pair, change), (*pair[::-1], change.T)):
            if at in self.group.biases and other in self.centres:
                self.group.biases[at] -= oriented @ self.centres[other]
            if at == other:
                break

    def _adam(self, key: int | Pair, gradient: Array, learn: bool = True) -> Array:
        return adam(self._state, str(key), gradient, self._steps.momentum, learn)

    def _track(self, at: int, centred: Array, share: float) -> None:
        """Take one step of subspace iteration on the running covariance."""
        if at in self._low_rank:
            basis, sketch, shares = self._low_rank[at][0], self._state.sketches[at], [share]
        else:
            width = centred.shape[1]
            basis = np.linalg.qr(self._rng.normal((width, min(width, _RANK))))[0]
            sketch, shares = basis, [1.0] * 3
        for share in shares:
            # The ridge keeps the sketch at full rank when the states are not.
            product = centred.T @ (centred @ basis) / len(centred) + 0.01 * basis
            basis, variances = ops.principal_axes(sketch + share * (product - sketch))
            sketch = basis * variances
        self._state.sketches[at] = sketch
        floor = np.maximum(variances[0], _FLOOR) if len(variances) == _RANK else _FLOOR
        kept = floor / (variances + floor)
        kept = np.maximum(kept, self._steps.least_kept * np.sqrt(kept))
        damping = (basis * (1 - kept)).T.copy()
        self._low_rank[at] = ops.put((basis, damping))


def adam(
    state: OptimizerState, key: str, gradient: Array, momentum: float, learn: bool = True
) -> Array:
    """Return Adam's direction. With `learn`, the gradient joins the moments and is used up."""
    count, mean, square = state.moments.get(key) or (
        0,
        np.zeros_like(gradient),
        np.zeros_like(gradient),
    )
    if learn:
        count += 1
        state.moments[key] = (count, mean, square)
        # Means over all steps so far, until there are enough for the running ones.
        _blend(square, gradient * gradient, max(1 / count, 1 - _ADAM_MEMORY))
        _blend(mean, gradient, max(1 / count, 1 - momentum))
    scale = np.sqrt(square)
    scale += _ADAM_EPSILON
    return np.divide(mean if learn else gradient, scale, scale)


def _blend(mean: Array, new: Array, share: float) -> None:
    """Move a running mean toward `new`, which is used up."""
    new -= mean
    new *= share
    mean += new
