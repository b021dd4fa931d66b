"""Centred gradient ascent, plain, whitened or with Adam's step sizes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from skbm._core.network import Pair
from skbm._core.ops import Array, Noise

_RANK = 32
_FLOOR = 0.25
_BIAS_GAIN = 0.5
_ADAM_MOMENTUM, _ADAM_MEMORY, _ADAM_EPSILON = 0.9, 0.99, 1e-5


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
    spans: dict[int, Any]
    masks: dict[Pair, Array] = field(default_factory=dict)


class Optimizer:
    """Steps one group. All that it learns lives in `memory`, as plain arrays.

    Centring (Montavon and Müller 2012) takes each step as if the states had zero mean.
    Whitening also damps the few directions in which they vary most. Those set the
    largest stable rate, so damping them lets one rate suit any data.
    """

    def __init__(
        self, group: Group, method: str, momentum: float, memory: dict[Any, Any], source: Noise
    ) -> None:
        self.group, self.memory = group, memory
        self._source, self._momentum = source, momentum
        self._whitens, self._adapts = "whitened" in method, "adam" in method
        self.centres: dict[int, Array] = memory.setdefault(
            "centres", {at: centre.astype(np.float32) for at, centre in group.centres.items()}
        )
        self._inverse_spans = {
            at: np.asarray(1 / span, np.float32)
            for at, span in group.spans.items()
            if np.any(span != 1)
        }
        self._dense = [pair for pair in group.couplings if self._adapts or pair in group.masks]
        self._factored = [
            (*pair, coupling, np.empty_like(coupling))
            for pair, coupling in group.couplings.items()
            if pair not in self._dense
        ]
        self._dampers: dict[int, tuple[Array, Array]] = memory.setdefault("dampers", {})
        self._bias_gain = _BIAS_GAIN if self._whitens and not self._adapts else 1.0

    def step(self, factors: list[Array], weights: Array, rate: float) -> None:
        """Move the parameters along the gradient that `factors` and `weights` describe."""
        centres, biases = self.centres, self.group.biases
        centred = [
            factor - centres[at] if at in centres else factor for at, factor in enumerate(factors)
        ]
        for pair in self._dense:
            gradient = centred[pair[0]].T @ (centred[pair[1]] * weights[:, None])
            self._move(pair, self._direction(pair, gradient), rate)
        if self._adapts:
            for at, bias in biases.items():
                bias += (
                    rate * self._adam(at, weights @ centred[at]) * self._inverse_spans.get(at, 1)
                )
            return
        # Preconditioning the factors preconditions their product, at a fraction of the cost.
        scaled = [self._precondition(at, factor) for at, factor in enumerate(centred)]
        weights = weights * rate
        shares = dict.fromkeys(biases, self._bias_gain)
        for left, right, coupling, scratch in self._factored:
            coupling += np.matmul(scaled[left].T, scaled[right] * weights[:, None], scratch)
            if right in centres and left in biases:
                shares[left] = shares[left] - scaled[right].dot(centres[right])
            if left in centres and right in biases:
                shares[right] = shares[right] - scaled[left].dot(centres[left])
        for at, bias in biases.items():
            bias += (weights * shares[at]).dot(scaled[at])

    def observe(self, factors: list[Array]) -> None:
        """Follow the mean of each state factor, and its leading directions."""
        for at, centre in self.centres.items():
            share = min(0.2, len(factors[at]) / 200)
            centre += share * (factors[at].mean(axis=0) - centre)
            if self._whitens:
                self._track(at, (factors[at] - centre) * self._inverse_spans.get(at, 1), share)

    def penalise(self, l2: float, l1: float, rate: float) -> None:
        """Shrink the couplings, at a `rate` that covers every step since the last call."""
        for pair, coupling in self.group.couplings.items():
            # Penalise the effect on a unit's field, whatever coding the units use.
            spans = np.multiply.outer(*(np.atleast_1d(self.group.spans[at]) for at in pair))
            gradient = coupling * (-l2 * spans**2).astype(np.float32)
            if l1:
                gradient -= np.sign(coupling) * (l1 * spans).astype(np.float32)
            change = self._direction(pair, gradient, learn=False)
            change *= rate
            limit = abs(coupling)
            self._move(pair, np.minimum(np.maximum(change, -limit), limit), 1.0)

    def _precondition(self, at: int, rows: Array) -> Array:
        inverse_span = self._inverse_spans.get(at)
        if at not in self._dampers:
            return rows if inverse_span is None else rows * inverse_span**2
        basis, damping = self._dampers[at]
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
        gradient = self._precondition(left, self._precondition(right, gradient).T).T
        if self._adapts:
            gradient = self._adam(pair, gradient, learn) * self._inverse_spans.get(right, 1)
            gradient *= np.reshape(self._inverse_spans.get(left, 1), (-1, 1))
        if left == right:
            gradient = (gradient + gradient.T) / 2
        return gradient if mask is None else gradient * mask

    def _move(self, pair: Pair, direction: Array, rate: float) -> None:
        """Change a coupling, and the biases so that fields at the centres stay put."""
        direction *= rate
        self.group.couplings[pair] += direction
        for at, other, change in ((*pair, direction), (*pair[::-1], direction.T)):
            if at in self.group.biases and other in self.centres:
                self.group.biases[at] -= change @ self.centres[other]
            if at == other:
                break

    def _adam(self, key: Any, gradient: Array, learn: bool = True) -> Array:
        count, mean, square = self.memory.get(("adam", key)) or (
            0,
            np.zeros_like(gradient),
            np.zeros_like(gradient),
        )
        if learn:
            count += 1
            self.memory["adam", key] = (count, mean, square)
            # Means over all steps so far, until there are enough for the running ones.
            square += (gradient * gradient - square) * max(1 / count, 1 - _ADAM_MEMORY)
            mean += (gradient - mean) * max(1 / count, 1 - self._momentum)
        return (mean if learn else gradient) / (np.sqrt(square) + _ADAM_EPSILON)

    def _track(self, at: int, centred: Array, share: float) -> None:
        """Take one step of subspace iteration on the running covariance."""
        if at in self._dampers:
            basis, sketch, shares = self._dampers[at][0], self.memory["sketch", at], [share]
        else:
            width = centred.shape[1]
            basis = np.linalg.qr(self._source.normal((width, min(width, _RANK))))[0]
            sketch, shares = basis, [1.0] * 3
        for share in shares:
            # The ridge keeps the sketch at full rank when the states are not.
            product = centred.T @ (centred @ basis) / len(centred) + 0.01 * basis
            exact = (sketch + share * (product - sketch)).astype(np.float64)
            squares, rotation = np.linalg.eigh(exact.T @ exact)
            variances = np.sqrt(squares.clip(1e-8)).astype(np.float32)
            sketch = (exact @ rotation).astype(np.float32)
            basis = sketch / variances
        self.memory["sketch", at] = sketch
        floor = max(_FLOOR, variances[0]) if len(variances) == _RANK else _FLOOR
        self._dampers[at] = (
            basis,
            np.ascontiguousarray((basis * (variances / (variances + floor))).T),
        )
