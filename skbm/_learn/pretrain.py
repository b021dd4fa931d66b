"""Train a stack greedily: each layer is a restricted machine on draws of the layer below."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skbm._learn import init
from skbm._learn.config import Options, resolve
from skbm._learn.data import HiddenData, TrainingData
from skbm._learn.loop import train
from skbm._learn.monitor import Monitor
from skbm._learn.objectives import Contrastive, rough_machine
from skbm._learn.state import Progress, TrainState
from skbm._model.network import Network
from skbm._ops import Array

#: A pretrained machine already holds a prior for its hidden layer; the next one repeats it.
_UPPER_SHARE = 0.25

#: Puts the machine of a given depth into the state's networks.
Install = Callable[[TrainState, int, Network], None]


def pretrain(
    state: TrainState,
    data: TrainingData,
    options: Options,
    monitor: Monitor,
    install: Install,
    mirror: bool = False,
) -> Progress:
    """Train and `install` a machine for each hidden layer; return the last one's progress.

    With `mirror`, a machine that has room starts as the one below it turned over.
    """
    machines: list[Network] = []
    data = data.on(replace(data.rows, targets=None), state.rng)
    for depth, width in enumerate(options.n_components):
        own = replace(options, n_components=(width,))
        layers = state.networks[0].units[depth : depth + 2]
        if machines:
            data = HiddenData(
                data.rows, data.encoding, machines[:], state.means[: depth + 1], state.rng
            )
        stage = replace(state, progress=Progress(), history=[])
        init.machine(stage, layers, data, own)
        stage.networks = [machine := stage.networks[0].working_copy()]
        stage.means = [state.means[depth], stage.means[1].astype(np.float32)]
        mirrored = mirror and depth > 0 and _turn_over(machines[-1], stage, state.means[depth - 1])
        machines.append(machine)
        try:
            config = resolve(own, "machine", stage, data, pretrained=mirrored)
            train(Contrastive, stage, data, config, monitor.stage(f"Pretraining layer {depth + 1}"))
            rows = data.typical(1000)
            hidden = rough_machine(stage, data).rough_means(rows)[0].mean(axis=0)
            state.means[depth + 1] = layers[1].smoothed(hidden, len(rows))
        finally:
            # Ctrl-C keeps what has been learned.
            install(state, depth, machine)
    monitor.config = config
    return stage.progress


def _turn_over(lower: Network, stage: TrainState, lower_means: Array) -> bool:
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


def into_deep_machine(state: TrainState, low: int, machine: Network) -> None:
    (network,), means = state.networks, state.means
    (coupling,), share = machine.coefs, _UPPER_SHARE if low else 1.0
    network.couplings[low, low + 1] = share * coupling
    network.biases[low + 1] = machine.biases[1] + (1 - share) * means[low] @ coupling
    if low:
        network.biases[low] -= share * coupling @ means[low + 1]
    else:
        network.biases[0] = machine.biases[0]


def into_deep_belief(state: TrainState, low: int, machine: Network) -> None:
    generative, recognition = state.networks
    generative.couplings[low, low + 1] = machine.coefs[0]
    generative.biases[low : low + 2] = machine.biases
    if (low, low + 1) in recognition.couplings:
        _copy_upward(recognition, low, machine)


def into_feed_forward(state: TrainState, low: int, machine: Network) -> None:
    _copy_upward(state.networks[0], low, machine)
    if not low:
        state.networks[1] = machine


def _copy_upward(network: Network, low: int, machine: Network) -> None:
    network.couplings[low, low + 1] = machine.coefs[0].copy()
    network.biases[low + 1] = machine.biases[1].copy()
