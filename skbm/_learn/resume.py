"""Carry a fitted model over to more training, whose data or layout may differ."""

from dataclasses import replace

import numpy as np

from skbm import _ops as ops
from skbm._learn.data import TrainingData
from skbm._learn.objectives import lateral_masks
from skbm._learn.state import Progress, TrainState
from skbm._model.network import Network, States
from skbm._ops import Array
from skbm.units import Units


def carry_over(
    state: TrainState, old: TrainState, layers: list[Units], places: Array | None
) -> None:
    """Put the `old` parameters in a state whose visible units were at `places`, or -1 if new."""
    if [len(mean) for mean in old.means[1:]] != [units.width for units in layers[1:]]:
        raise ValueError("n_components has changed, so training cannot go on. Call fit anew.")
    if places is None:
        state.networks = [replace(n, units=layers[: len(n.units)]) for n in old.networks]
        state.means, state.progress = old.means, old.progress.moved(ops.put)
        return
    pairs = zip(old.networks, state.networks, strict=True)
    state.networks = [_transplanted(*pair, places, old.means[0], state.means[0]) for pair in pairs]
    state.means = [np.where(places < 0, state.means[0], old.means[0][places]), *old.means[1:]]
    state.progress = Progress(old.progress.n_updates, old.progress.n_column_units)


def layer_means(state: TrainState, data: TrainingData, posterior: States, partial: bool) -> States:
    """Return each layer's mean over all the rows so far, given the `posterior` of a sample."""
    layers = state.networks[0].units[1:]
    hidden = [
        units.smoothed(means.mean(axis=0), 100)
        for units, means in zip(layers, posterior, strict=True)
    ]
    if not partial:
        return [state.means[0], *hidden]
    # One chunk says little about the whole stream.
    share = max(0.05, 1 / max(1, len(state.history)))
    pairs = zip(state.means, [data.means, *hidden], strict=True)
    return [old + share * (new - old) for old, new in pairs]


def set_lateral(
    state: TrainState, data: TrainingData, layers: list[int], mask: Array | None
) -> None:
    """Give just these layers lateral couplings. Those that go leave their mean effect behind."""
    network, shape = state.networks[0], (len(data.encoding.columns),) * 2
    if mask is not None and (np.shape(mask) != shape or (mask != np.transpose(mask)).any()):
        raise ValueError(f"coupling_mask must be a symmetric matrix of shape {shape}.")
    for layer in layers:
        width = network.units[layer].width
        network.couplings.setdefault((layer, layer), ops.zeros((width, width), np.float32))
    for (layer, _), allowed in lateral_masks(network, data, mask).items():
        coupling = network.couplings[layer, layer]
        if layer not in layers:
            network.biases[layer] += state.means[layer] @ network.couplings.pop((layer, layer))
            state.progress.optimizer = ""
        elif mask is not None:
            network.biases[layer] += state.means[layer] @ (coupling * ~allowed)
            coupling *= allowed


def _transplanted(
    old: Network, fresh: Network, places: Array, old_means: Array, means: Array
) -> Network:
    """Return `old` on the visible units of `fresh`. A new category begins uncoupled."""
    kept, origin, units = places >= 0, places[places >= 0], fresh.units[0]
    is_new = ~np.logical_or.reduceat(kept, units.starts)[units.variables]
    # Units that are gone leave their average effect behind in the biases.
    gone = old_means.copy()
    gone[origin] = 0
    biases, couplings = list(old.biases), dict(old.couplings)
    for (low, high), coupling in old.couplings.items():
        if low == 0:
            biases[high] = biases[high] + gone @ coupling
            couplings[low, high] = np.zeros((len(places), fresh.units[high].width))
            if high:
                couplings[low, high][kept] = coupling[origin]
                couplings[low, high][is_new] = random = fresh.couplings[low, high][is_new]
                biases[high] = biases[high] - means[is_new] @ random
            else:
                couplings[low, high][np.ix_(kept, kept)] = coupling[np.ix_(origin, origin)]
    biases[0] = np.where(kept, biases[0][places], fresh.biases[0])
    # A new category joins its old siblings as the least likely of them.
    least = np.minimum.reduceat(np.where(kept, biases[0], np.inf), units.starts)[units.variables]
    biases[0] = np.where(kept | np.isinf(least), biases[0], least)
    return replace(fresh, biases=biases, couplings=couplings)
