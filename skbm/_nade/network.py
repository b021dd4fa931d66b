"""One hidden layer that corrects a joint Gaussian's conditionals."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skbm._inference.gaussian import JointGaussian
from skbm._nade.layout import Layout
from skbm._nade.numbers import Logistics
from skbm._ops import Array, softmax

_LEVEL_GAIN, _LARGEST_INPUT, _LARGEST_EVIDENCE = 1.5, 5, 8


class Weights(NamedTuple):
    input_coef: Array
    output_coef: Array
    hidden_intercept: Array
    output_intercept: Array
    #: How far each level's log-odds follow the Gaussian's evidence for it.
    trust: Array


class Pass(NamedTuple):
    """What the observed cells of some rows imply, with a column for each input where not hidden."""

    means: Array
    deviations: Array
    features: Array
    hidden: Array


@dataclass
class Nade:
    layout: Layout
    #: The mean of each input, and the inputs that the Gaussian covers.
    centres: Array
    joint: Array
    gaussian: JointGaussian
    weights: Weights

    def forward(self, inputs: Array) -> Pass:
        """Condition on the inputs that are not NaN."""
        dtype, first_level = self.weights.input_coef.dtype, self.layout.first_level
        means = np.where(np.isnan(inputs), self.centres, inputs).astype(dtype)
        variances = np.ones_like(means)
        means[:, self.joint], variances[:, self.joint] = self.gaussian.conditional(
            inputs[:, self.joint]
        )
        features = np.concatenate(
            [means - self.centres, 0.5 - self.layout.is_missing(inputs)], axis=1, dtype=dtype
        )
        features[:, first_level : len(self.centres)] *= _LEVEL_GAIN
        features.clip(-_LARGEST_INPUT, _LARGEST_INPUT, features)
        hidden = features @ self.weights.input_coef
        hidden += self.weights.hidden_intercept
        return Pass(means, np.sqrt(variances), features, np.maximum(hidden, 0, out=hidden))

    def outputs(self, state: Pass, own: slice = slice(None)) -> Array:
        outputs = state.hidden @ self.weights.output_coef[:, own]
        return np.add(outputs, self.weights.output_intercept[own], outputs)

    def evidence(self, state: Pass, own: slice) -> Array:
        """Return the log-odds that linear discriminant analysis would add to some levels."""
        gaps = state.means[:, own] - self.centres[own].astype(state.means.dtype)
        return (gaps / (state.deviations[:, own] ** 2 + 0.02)).clip(
            -_LARGEST_EVIDENCE, _LARGEST_EVIDENCE
        )

    def probabilities(self, state: Pass, variable: int) -> Array:
        """Return the probability of each slice or level of a variable that the rows lack."""
        layout, own = self.layout, self.layout.inputs[variable]
        outputs = self.outputs(state, layout.outputs[variable])
        if variable >= layout.n_numbers:
            return softmax(outputs + self.weights.trust[own] * self.evidence(state, own))
        logistics = Logistics.of(outputs, state.means[:, own], state.deviations[:, own])
        return logistics.probabilities(layout.numbers[variable])
