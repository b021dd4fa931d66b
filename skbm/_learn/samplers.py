"""Where an undirected network's model moments come from."""

import numpy as np

from skbm._inference.annealing import Path
from skbm._inference.mixture import Mixture
from skbm._inference.partition import sweep_cost
from skbm._inference.tempering import Ladder, tempered_transition
from skbm._learn.config import TrainConfig
from skbm._learn.state import TrainState
from skbm._model.network import States
from skbm._model.sweep import sweep
from skbm._ops import Array, Noise

_REFRESH_INTERVAL, _RESTART_INTERVAL, _RESTORING_SWEEPS = 50, 10, 5
#: The fewest chains that are offered a tempered transition, the work that it may take, and
#: its steps each way.
_LEAST_TEMPERED, _TEMPERING_WORK, _TEMPERING_STEPS = 32, 4e6, 50


class Sampler:
    """Contrastive divergence: chains that start at each batch.

    A sampler leaves the summable layers to its caller, whose one product gives their
    fields for the data and the chains together.
    """

    def __init__(
        self, state: TrainState, config: TrainConfig, chains: States, variance: Array
    ) -> None:
        self.network, self.chains, self.rng = state.networks[0], chains, state.rng
        summed = self.network.summable()
        self._explicit = {layer: True for layer in self.network.layers if layer not in summed}
        self._free = self._explicit | dict.fromkeys(summed, True)
        self._path = Path.from_means(self.network, state.means, variance)
        sweep(self._path.base, chains, self._free, self.rng)
        saved = state.progress.chains
        for chain, old in zip(chains, saved, strict=False):
            if old.size:
                chain[...] = old[np.arange(len(chain)) % len(old)]
        if saved and not saved[0].size:
            self._restore_visible(state.progress.mixture)
        state.progress.chains = chains

    def _restore_visible(self, mixture: Mixture | None) -> None:
        """Draw the visible states, which are not kept between calls, given the hidden ones."""
        network, chains = self.network, self.chains
        if mixture is not None and len(chains) == 1:
            (drawn,), _ = mixture.draw(network, len(chains[0]), self.rng)
            chains[0][...] = drawn[self.rng.generator.integers(len(drawn), size=len(chains[0]))]
        for _ in range(_RESTORING_SWEEPS if (0, 0) in network.couplings else 1):
            sweep(network, chains, {0: True}, self.rng)

    def refresh(self, recent: States) -> None:
        """Do what is due before an update, given the data and chains of the last one."""

    def advance(self, data: States, n_sweeps: int, rng: Noise) -> None:
        """Move the chains on."""
        for chain, state in zip(self.chains, data, strict=True):
            chain[...] = state
        sweep(self.network, self.chains, self.network.free(None), rng)
        self._sweep(n_sweeps, rng)

    def _sweep(self, n_sweeps: int, rng: Noise) -> None:
        for _ in range(n_sweeps - 1):
            sweep(self.network, self.chains, self._free, rng)
        sweep(self.network, self.chains, self._explicit, rng)


class PersistentChains(Sampler):
    """Chains that are kept between updates, and now and then offered a move between modes."""

    def __init__(
        self, state: TrainState, config: TrainConfig, chains: States, variance: Array
    ) -> None:
        super().__init__(state, config, chains, variance)
        self._progress, self._n_steps = state.progress, state.progress.n_updates
        self._n_gibbs_steps = config.n_gibbs_steps
        self._n_restarts = int(config.restart_share * min(config.batch_size, config.n_chains))

    def advance(self, data: States, n_sweeps: int, rng: Noise) -> None:
        self._sweep(n_sweeps, rng)

    def refresh(self, recent: States) -> None:
        self._n_steps += 1
        if self._n_restarts and self._n_steps % _RESTART_INTERVAL == 0:
            chosen = self.rng.generator.permutation(len(self.chains[0]))[: self._n_restarts]
            for chain, state in zip(self.chains, recent, strict=True):
                chain[chosen] = state[: self._n_restarts]
            sweep(self.network, self.chains, self.network.free(None), self.rng)
        if self._n_steps % _REFRESH_INTERVAL or not self._refresh_pays():
            return
        # The visible units keep the data's means, which do not drift.
        for layer, units in enumerate(self.network.units[1:], start=1):
            means = units.smoothed(recent[layer].mean(axis=0), len(recent[layer]))
            self._path.base_fields[layer] = units.field_for(means)
        self._path.base_variance = recent[0].var(axis=0)
        self._refresh()

    def _refresh_pays(self) -> bool:
        # With one sweep an update it would double the cost.
        return self._n_gibbs_steps > 1

    def _refresh(self) -> None:
        n_tempered = max(_LEAST_TEMPERED, int(_TEMPERING_WORK / sweep_cost(self.network)))
        chosen = self.rng.generator.permutation(len(self.chains[0]))[:n_tempered]
        states = [chain[chosen] for chain in self.chains]
        tempered_transition(self._path, states, _TEMPERING_STEPS, self.rng)
        for chain, state in zip(self.chains, states, strict=True):
            chain[chosen] = state


class ParallelTempering(PersistentChains):
    """Persistent chains at several temperatures, whose spacing is tuned at each refresh."""

    def __init__(
        self, state: TrainState, config: TrainConfig, chains: States, variance: Array
    ) -> None:
        super().__init__(state, config, chains, variance)
        n_rungs, betas = config.n_temperatures, np.array(state.progress.betas)
        self._ladder = Ladder(
            [np.tile(chain, (n_rungs, 1, 1)) for chain in chains],
            betas if len(betas) == n_rungs else np.linspace(0, 1, n_rungs),
        )

    def advance(self, data: States, n_sweeps: int, rng: Noise) -> None:
        self._ladder.step(self._path, self.rng, n_sweeps)
        for chain, rungs in zip(self.chains, self._ladder.states, strict=True):
            chain[...] = rungs[-1]

    def _refresh_pays(self) -> bool:
        return self._ladder.n_steps > 0

    def _refresh(self) -> None:
        self._ladder.respace()
        self._progress.betas = self._ladder.betas.tolist()


SAMPLERS = {"cd": Sampler, "pcd": PersistentChains, "pt": ParallelTempering}
