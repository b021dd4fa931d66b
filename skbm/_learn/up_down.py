"""Gradients for a deep belief network (Hinton et al. 2006)."""

import numpy as np

from skbm._inference.deep_belief import DeepBelief
from skbm._learn.config import TrainConfig
from skbm._learn.data import Batch, HiddenData, TrainingData
from skbm._learn.objectives import Contrastive, Gradient, rough_machine
from skbm._learn.state import TrainState
from skbm._learn.wake_sleep import WakeSleep
from skbm._model.directed import Draws
from skbm._model.network import States
from skbm._ops import Array

_QUICK_DRAWS = 10


class UpDown(WakeSleep):
    """Wake-sleep in which the top machine learns from the wake draws, and starts the dreams."""

    network: DeepBelief

    def __init__(self, state: TrainState, data: TrainingData, config: TrainConfig) -> None:
        super().__init__(state, data, config)
        network = self.network
        self.algorithm = "rws" if self.n_draws > 1 else "wake-sleep"
        upward = [network.recognition.section(at, at + 2) for at in network.generative.layers[:-1]]
        self.top = Contrastive(
            state.of_layers(network.top, len(upward)),
            HiddenData(data.rows, data.encoding, upward, state.means[: len(upward) + 1], state.rng),
            config,
        )
        self.groups[len(upward)] = self.top.groups[0]

    def _network(self) -> DeepBelief:
        return DeepBelief.of(*self.state.networks)

    def _top_gradient(self, draws: Draws, as_independent: Gradient) -> Gradient:
        chosen = self.rng.pick(draws.log_weights)
        (gradient,) = self.top.gradients(Batch(draws.states[-1][np.arange(len(chosen)), chosen]))
        return gradient._replace(group=as_independent.group)

    def _dream(self, n_rows: int) -> States:
        return self.network.descend_from(self.top.chains[0], self.rng)

    def log_likelihoods(self, visible: Array) -> tuple[Array, float]:
        log_z, stderr, _ = rough_machine(self.top.state, self.top.data).rough_log_partition(
            self.top.annealing_steps
        )
        return self._inference().rough_log_weights(visible, _QUICK_DRAWS) - log_z, stderr

    def finish(self) -> None:
        self.top.finish()
