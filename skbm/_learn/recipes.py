"""How each kind of model is trained, from its first parameters to its last."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from skbm._learn import init
from skbm._learn.config import (
    LBFGS_ITER,
    MOST_REFINED,
    Options,
    resolve,
    resolve_fine_tuning,
    resolve_fully_visible,
)
from skbm._learn.data import TrainingData
from skbm._learn.fine_tune import fine_tune, wake_idle_units
from skbm._learn.fully_visible import fit_fully_visible
from skbm._learn.labelled import Labelled
from skbm._learn.loop import train
from skbm._learn.monitor import Monitor
from skbm._learn.objectives import Contrastive
from skbm._learn.pretrain import into_deep_belief, into_deep_machine, into_feed_forward, pretrain
from skbm._learn.state import TrainState
from skbm._learn.up_down import UpDown
from skbm._learn.wake_sleep import WakeSleep

Recipe = Callable[[TrainState, TrainingData, Options, Monitor], None]


def machine(state: TrainState, data: TrainingData, options: Options, monitor: Monitor) -> None:
    config = resolve_fully_visible(options, state, data)
    if config is not None:
        # The pseudo-likelihood ignores states far from the data, which may get all the mass.
        is_start = (
            options.algorithm == "auto"
            and config.algorithm != "exact"
            and not options.l1_penalty
            and data.units.width <= MOST_REFINED
        )
        if is_start:
            if options.fresh:
                config = replace(config, n_epochs=LBFGS_ITER)
                fit_fully_visible(
                    replace(state, history=[]), data, config, monitor.stage("Pseudo-likelihood")
                )
            state.networks[0] = state.networks[0].working_copy()
            train(Contrastive, state, data, resolve(options, "machine", state, data, True), monitor)
        else:
            fit_fully_visible(state, data, config, monitor)
        return
    pretrained = options.pretrain and len(options.n_components) > 1 and not options.partial
    if pretrained and options.fresh:
        pretrain(state, data, options, monitor, into_deep_machine)
    train(Contrastive, state, data, resolve(options, "machine", state, data, pretrained), monitor)


def belief(state: TrainState, data: TrainingData, options: Options, monitor: Monitor) -> None:
    train(WakeSleep, state, data, resolve(options, "belief", state, data), monitor)


def deep_belief(state: TrainState, data: TrainingData, options: Options, monitor: Monitor) -> None:
    is_deep = len(options.n_components) > 1
    if is_deep and options.fresh and not options.partial:
        top = pretrain(state, data, options, monitor, into_deep_belief, mirror=True)
        state.progress.mixture, state.progress.effort = top.mixture, top.effort
        if not options.fine_tune:
            return
    config = resolve(options, "up-down", state, data)
    train(UpDown if is_deep else Contrastive, state, data, config, monitor)


def labelled(state: TrainState, data: TrainingData, options: Options, monitor: Monitor) -> None:
    # The first chunk of a stream says little about how common each class is.
    if options.fresh and not options.partial:
        label = state.networks[0].units[2]
        mean = init.class_shares(data, label.n_levels[0]) @ label.levels(0)
        state.networks[0].biases[2] += label.field_for(mean) - label.field_for(state.means[2])
        state.means[2] = mean.astype(np.float32)
    train(Labelled, state, data, resolve(options, "labelled", state, data), monitor)


def feed_forward(state: TrainState, data: TrainingData, options: Options, monitor: Monitor) -> None:
    n_classes = len(state.means[-1])
    if options.fresh:
        state.networks[0].biases[-1] += np.log(init.class_shares(data, n_classes))
        pretrain(state, data, options, monitor, into_feed_forward)
        wake_idle_units(state, data)
    if n_classes > 1:
        fine_tune(state, data, resolve_fine_tuning(options, data), monitor)
