"""Train a stack greedily: each layer is a restricted machine on draws of the layer below."""

from dataclasses import replace
from typing import Any

import numpy as np

from skbm import _ops as ops
from skbm._data.encoding import Encoding
from skbm._data.schema import Column, binary_column
from skbm._estimators.job import Job
from skbm._estimators.rbm import RestrictedBoltzmannMachine
from skbm._inference.mean_field import filled
from skbm._model.network import Network
from skbm._ops import Array, Noise

_MIRROR_CAUTION = 0.25


class Lifted(Encoding):
    """Encodes a job's rows as draws of a hidden layer, so that no layer is ever held whole.

    `upward` holds, for each layer on the way, a machine whose hidden layer it is.
    """

    def __init__(self, job: Job, upward: list[Network]) -> None:
        super().__init__([binary_column(Column("bernoulli"), 0, 1)] * upward[-1].units[1].width)
        self._below, self._gain, self._means = job.encoding, job.gain, job.means
        self._upward, self._rng = upward, job.rng
        self.is_discrete = job.encoding.is_discrete

    def draw_from(self, rng: Noise) -> None:
        self._rng = rng

    def for_training(self, block: Array) -> Array:
        values = ops.put(self._below.for_training(block) * self._gain)
        values = filled(self._upward[0], values, [self._means[0] * self._gain, self._means[1]])
        for machine in self._upward:
            units, field = machine.units[1], machine.given(values).biases[1]
            values = units.sample(field, units.noise(self._rng, field.shape), field)
        return values


def layer_job(job: Job, upward: list[Network], machine: Network, memory: dict[Any, Any]) -> Job:
    """Return the job of training `machine` on the layer that `upward` leads to."""
    depth = len(upward)
    stage = replace(job, networks=[machine], means=job.means[depth : depth + 2], memory=memory)
    if upward:
        stage.encoding, stage.gain = Lifted(job, upward), np.ones(len(stage.means[0]), np.float32)
    return stage


def layer_model(estimator: Any, width: Any) -> RestrictedBoltzmannMachine:
    """Return a restricted machine that trains with the estimator's settings."""
    model = RestrictedBoltzmannMachine(width)
    names = vars(model).keys() & vars(estimator).keys() - {"n_components"}
    model.__dict__.update({name: getattr(estimator, name) for name in names})
    model._seed, model.history_, model.n_iter_ = estimator._seed, [], 0
    return model


def pretrain(estimator: Any, job: Job, machines: list[Network], mirror: bool = False) -> None:
    """Append each layer's machine to `machines` as its training starts; update `job.means`.

    With `mirror`, a machine that has room starts as the one below it turned over.
    """
    for depth, width in enumerate(estimator._feature_sizes()):
        model = layer_model(estimator, width)
        units = job.networks[0].units[depth]
        (machine,), (_, means) = model._initial(units, job.means[depth], job.rng)
        job.means[depth + 1] = means.astype(np.float32)
        stage = layer_job(job, list(machines), machine.astype(np.float32).working_copy(), {})
        stage.stage = f"Pretraining layer {depth + 1}"
        if mirror and machines and _turn_over(machines[-1], stage, job.means[depth - 1]):
            stage.caution *= _MIRROR_CAUTION
        machines.append(stage.networks[0])
        model._train(stage)
        rows = stage.spread(1000) * stage.gain
        posterior = model._training_machine(stage).rough_means(rows)[0].mean(axis=0)
        job.means[depth + 1] = machine.units[1].smoothed(posterior, len(rows))


def _turn_over(lower: Network, stage: Job, lower_means: Array) -> bool:
    """Give the stage's machine the prior that `lower` implies, if it can hold it.

    The stack is then as good as `lower` was, and training can only raise its bound (Hinton
    et al. 2006). From a random start, that prior takes far longer to learn.
    """
    (upper,), visible = stage.networks, lower.units[0]
    n_copied, (coupling,), means = visible.width, upper.coefs, stage.means[1]
    is_binary = visible.states == upper.units[1].states and len(visible.starts) == n_copied
    if not is_binary or n_copied > len(means):
        return False
    coupling[:, :n_copied] = lower.coefs[0].T
    upper.biases[1][:n_copied], means[:n_copied] = lower.biases[0], lower_means
    upper.biases[0][...] = lower.biases[1] - coupling[:, n_copied:] @ means[n_copied:]
    return True
