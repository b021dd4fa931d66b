"""How the undirected estimators start, train and judge their network."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import logit

from skbm import _ops as ops
from skbm._data.encoding import Encoding
from skbm._estimators.base import Generative
from skbm._estimators.job import Job
from skbm._estimators.plan import Plan, gibbs_steps
from skbm._inference import partition
from skbm._inference.undirected import Machine
from skbm._learn.balancing import balance
from skbm._learn.objectives import Chains, Contrastive
from skbm._model.network import Network, Pair, lateral_mask
from skbm._ops import Array, Noise
from skbm.units import Bernoulli, Units

_BALANCING_ROWS, _BALANCING_ROUNDS = 2000, 8
#: Chains that cross between modes only now and then do not keep their weights right.
_MOST_LEAK = 0.8
_LEAST_SWEEPS, _AMPLE_CHAIN_SWEEPS = 150, 300_000
#: Chains stick if they keep this correlation with their start after this many sweeps.
_STICKY, _STICKY_SWEEPS = 0.5, 25
_LEAST_ACTIVITY, _ACTIVE_UNITS = 0.1, 40
_FIRM_PULL, _GENTLE_PULL = 2.0, 0.1
_INIT = 0.2
_DECAY = 1.5


class TrainableMachine(Generative):
    """Fits a Boltzmann machine of any layout."""

    _usual_rates: ClassVar = {"whitened": 2.0, "sgd": 1.0, "adam": 0.005}
    _momentum = 0.0
    _updates_at_full_rate = 3000
    _burn_in = 400

    n_mean_field_iter: int
    n_temperatures: int
    sparsity_target: Any
    _anchors: list[Array]

    def _default_optimizer(self, job: Job) -> str:
        # Whitened steps are large, and need chains that keep up with them.
        return "whitened" if gibbs_steps(vars(self)) > 1 else "sgd"

    def _masks(self, job: Job) -> dict[Pair, Array]:
        units = job.networks[0].units
        return {
            (low, high): lateral_mask(units[low])
            for low, high in job.networks[0].couplings
            if low == high
        }

    def _initial(self, units: Units, means: Array, rng: Noise) -> tuple[list[Network], list[Array]]:
        layers, odds = self._hidden_layers(), logit(self._starting_activity())
        all_means = [means, *(hidden.mean(np.full(hidden.width, odds)) for hidden in layers)]
        return [Network.random([units, *layers], all_means, _INIT, rng)], all_means

    def _hidden_layers(self) -> list[Units]:
        return [Bernoulli(size) for size in self._feature_sizes()]

    def _starting_activity(self) -> float:
        if self.sparsity_target != "auto":
            return self.sparsity_target or 0.5
        # Sparse units mix better, but a narrow layer needs them all.
        wanted = _ACTIVE_UNITS / max(self._feature_sizes(), default=1)
        return min(max(wanted, _LEAST_ACTIVITY), 0.5)

    def _sparsity(self, job: Job) -> tuple[float, float] | None:
        target = self._starting_activity()
        if self.sparsity_target != "auto":
            return self.sparsity_target and (target, _FIRM_PULL)
        # A pull costs likelihood. On real values it buys better features.
        pays = target < 0.5 and job.is_mostly_continuous
        return (target, _GENTLE_PULL) if pays else None

    def _automatic_decay(self, job: Job) -> float:
        return _DECAY * job.scarcity

    def _objective(self, job: Job, plan: Plan) -> Contrastive:
        return Contrastive(*self._contrastive_arguments(job, plan))

    def _contrastive_arguments(self, job: Job, plan: Plan) -> tuple[Any, ...]:
        chains = Chains(
            "pcd" if self.algorithm == "auto" else self.algorithm,
            plan.n_chains,
            plan.n_gibbs_steps,
            self.n_temperatures,
            getattr(self, "inference", "mean-field"),
            self.n_mean_field_iter,
        )
        return (
            job.networks[0],
            self._masks(job),
            job.means,
            job.variance,
            plan.batch_size,
            chains,
            job.memory,
            job.rng,
        )

    def _update_cost(self, job: Job, plan: Plan) -> float:
        network = job.networks[0]
        n_rungs = self.n_temperatures if self.algorithm == "pt" else 1
        data_sweeps = 2 + 5 * np.isnan(job.sample).any() + 4 * (len(network.couplings) > 1)
        sweeps = plan.n_chains * plan.n_gibbs_steps * n_rungs + plan.batch_size * data_sweeps
        return (sweeps + 20) * partition.sweep_cost(network)

    def _quick_scores(self, job: Job, visible: Array) -> tuple[Array, float]:
        machine = self._training_machine(job)
        log_z, stderr, _ = machine.rough_log_partition()
        log_weights = machine.rough_log_weights(visible)
        if not job.encoding.units.continuous.any() and np.isin(visible, (-1, 0, 1)).all():
            # A short run can miss modes, but distinct rows cannot have more than all the mass.
            distinct = np.unique(np.packbits(visible > 0, axis=1), axis=0, return_index=True)[1]
            log_z = max(log_z, float(ops.log_sum_exp(log_weights[distinct])))
        return log_weights - log_z, stderr

    def _inference_for(
        self, networks: list[Network], means: list[Array], variance: Array
    ) -> Machine:
        return Machine(networks[0], means, variance, self.n_mean_field_iter, self._seed)

    def _inference(self, dtype: Any = np.float64) -> Machine:
        return replace(super()._inference(dtype), anchors=self._anchors, workers=self._workers)

    def _finish(self, job: Job, plan: Plan) -> None:
        if not self._needs_balancing(job, plan):
            return
        rows = job.spread(_BALANCING_ROWS) * job.gain
        for _ in range(_BALANCING_ROUNDS):
            machine = self._training_machine(job)
            data = machine.posterior_states(rows, job.rng)
            machine.anchors = machine.anchors_from(data, job.memory["chains"])
            basins = machine.basins(None, job.rng, _MOST_LEAK)
            if len(basins) == 1 or not balance(basins, data, job.rng):
                break
        job.anchors = [member[-len(machine.anchors[0]) :] for member in basins.members]

    def _needs_balancing(self, job: Job, plan: Plan) -> bool:
        """Long runs can afford the survey of modes; middling ones get it if chains stick."""
        n_sweeps = job.memory["n_updates"] * plan.n_gibbs_steps
        # A chunk says little about the weights of modes.
        if job.partial or n_sweeps < _LEAST_SWEEPS:
            return False
        if n_sweeps * plan.n_chains >= _AMPLE_CHAIN_SWEEPS:
            return True
        start = job.centred_sample[::4] * job.gain
        machine = self._training_machine(job)
        end = machine.gibbs(job.sample[::4] * job.gain, _STICKY_SWEEPS, job.rng)[0]
        return bool(np.vdot(start, end - end.mean(axis=0)) > _STICKY * np.vdot(start, start))

    def _training_machine(self, job: Job) -> Machine:
        """Return a quick view of the job's network as it stands."""
        means = [job.means[0] * job.gain, *job.means[1:]]
        machine = Machine(job.networks[0].astype(np.float32), means, job.variance, 3, self._seed)
        hidden = machine.rough_means(job.sample * job.gain)
        means[1:] = [posterior.mean(axis=0).clip(0.01, 0.99) for posterior in hidden]
        return machine

    def _commit(self, job: Job) -> None:
        super()._commit(job)
        self._anchors = ops.to_host(self._anchors_of(job))

    def _anchors_of(self, job: Job) -> list[Array]:
        """Return the members of the basins if they were surveyed, else a cheap stand-in."""
        if job.anchors:
            return job.anchors
        machine = Machine(
            job.networks[0].astype(np.float32), job.means, job.variance, 3, self._seed
        )
        # A sweep keeps each state in its row's mode without keeping the row.
        states = machine.gibbs(job.sample[::2] * job.gain, 1, job.rng)
        pairs = zip(states, job.memory.get("chains", states), strict=True)
        return [np.concatenate([state, chain[:32]]) for state, chain in pairs]

    def _adopt(self, encoding: Encoding, networks: list[Network]) -> Self:
        super()._adopt(encoding, networks)
        self._anchors = []
        machine = Machine.without_data(self._networks()[0], self.n_mean_field_iter, self._seed)
        self._means, self._variance = machine.means, machine.variance
        return self
