"""What the undirected estimators share: their objective, log Z and free energy."""

import warnings
from dataclasses import replace
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from skbm._core import ops, partition
from skbm._core.balancing import balance
from skbm._core.basins import Basins
from skbm._core.enumeration import Enumeration
from skbm._core.network import Network, Pair, lateral_mask
from skbm._core.objectives import Chains, Contrastive, Objective
from skbm._core.ops import Array, Noise
from skbm._core.partition import Annealer, LogPartition
from skbm._core.pseudo_likelihood import pseudo_likelihood
from skbm._core.undirected import LOG2_CELLS_ONCE, SCOUTS, Machine
from skbm._data.encoding import Encoding
from skbm._data.writing import write_rows
from skbm._estimators.base import Generative
from skbm._estimators.job import Job
from skbm._estimators.parameters import POSITIVE, integer, one_of
from skbm._estimators.plan import Plan, gibbs_steps
from skbm.units import Bernoulli, Units

_LOG2_MOST_CELLS = 33
_TOLERANCE = 0.015
#: Doubt about log Z, in nats, beyond which models can no longer be ranked by it.
_DOUBT = 0.5
_BALANCING_ROWS, _BALANCING_ROUNDS = 2000, 8
_LEAST_SWEEPS_TO_BALANCE = 300_000
_QUICK_CHAINS, _QUICK_STEPS = 32, 300
_LEAST_ACTIVITY, _ACTIVE_UNITS = 0.1, 40
_FIRM_PULL, _GENTLE_PULL = 2.0, 0.1
_INIT = 0.2
_DECAY = 1.5


class Undirected(Generative):
    """A Boltzmann machine of any layout."""

    _usual_rates: ClassVar = {"whitened": 2.0, "sgd": 1.0, "adam": 0.005}
    _momentum = 0.0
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

    def _initial(
        self, units: Units, rates: Array, source: Noise
    ) -> tuple[list[Network], list[Array]]:
        layers = [units, *map(Bernoulli, self._hidden_sizes())]
        target = self._starting_activity()
        all_rates = [rates, *(np.full(hidden.width, target) for hidden in layers[1:])]
        return [Network.random(layers, all_rates, _INIT, source)], all_rates

    def _starting_activity(self) -> float:
        if self.sparsity_target != "auto":
            return self.sparsity_target or 0.5
        # Sparse units mix better, but a narrow layer needs them all.
        wanted = _ACTIVE_UNITS / max(self._hidden_sizes(), default=1)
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

    def _objective(self, job: Job, plan: Plan) -> Objective:
        chains = Chains(
            "pcd" if self.algorithm == "auto" else self.algorithm,
            plan.n_chains,
            plan.n_gibbs_steps,
            self.n_temperatures,
            getattr(self, "inference", "mean-field"),
            self.n_mean_field_iter,
        )
        return Contrastive(
            job.networks[0],
            self._masks(job),
            job.rates,
            job.variance,
            plan.batch_size,
            chains,
            job.memory,
            job.source,
        )

    def _update_cost(self, job: Job, plan: Plan) -> float:
        network = job.networks[0]
        n_rungs = self.n_temperatures if self.algorithm == "pt" else 1
        data_sweeps = 2 + 5 * np.isnan(job.sample).any() + 4 * (len(network.couplings) > 1)
        sweeps = plan.n_chains * plan.n_gibbs_steps * n_rungs + plan.batch_size * data_sweeps
        return (sweeps + 20) * partition.sweep_cost(network)

    def _quick_scores(self, job: Job, visible: Array) -> tuple[Array, float]:
        machine = self._training_machine(job)
        whole = Basins.whole(machine.network, machine.rates, machine.variance)
        log_z, stderr, _ = Annealer(whole, self._seed).estimate(_QUICK_CHAINS, _QUICK_STEPS)
        log_weights = machine.rough_log_weights(visible)
        if not job.encoding.units.continuous.any() and np.isin(visible, (-1, 0, 1)).all():
            # A short run can miss modes, but distinct rows cannot have more than all the mass.
            distinct = np.unique(np.packbits(visible > 0, axis=1), axis=0, return_index=True)[1]
            log_z = max(log_z, float(ops.log_sum_exp(log_weights[distinct])))
        return log_weights - log_z, stderr

    def _inference_for(
        self, networks: list[Network], rates: list[Array], variance: Array
    ) -> Machine:
        return Machine(networks[0], rates, variance, self.n_mean_field_iter, self._seed)

    def _inference(self, dtype: Any = np.float64) -> Machine:
        return replace(super()._inference(dtype), anchors=self._anchors)

    def _finish(self, job: Job, plan: Plan) -> None:
        # A chunk says little about the weights, and a short run would be dwarfed by this.
        n_sweeps = job.memory["n_updates"] * plan.n_chains * plan.n_gibbs_steps
        if job.partial or n_sweeps < _LEAST_SWEEPS_TO_BALANCE:
            return
        rows = job.spread(_BALANCING_ROWS) * job.gain
        for _ in range(_BALANCING_ROUNDS):
            machine = self._training_machine(job)
            data = machine.posterior_states(rows, job.source)
            machine.anchors = machine.anchors_from(data, job.memory["chains"])
            basins = machine.basins(None, job.source)
            if len(basins) == 1 or not balance(basins, data, job.source):
                break
        job.memory["anchors"] = [member[4 * SCOUTS :] for member in basins.members]

    def _training_machine(self, job: Job) -> Machine:
        """Return a quick view of the job's network as it stands."""
        rates = [job.rates[0] * job.gain, *job.rates[1:]]
        machine = Machine(job.networks[0].astype(np.float32), rates, job.variance, 3, self._seed)
        hidden = machine.rough_means(job.sample * job.gain)
        rates[1:] = [means.mean(axis=0).clip(0.01, 0.99) for means in hidden]
        return machine

    def _commit(self, job: Job) -> None:
        super()._commit(job)
        self._anchors = job.memory.pop("anchors", [])
        if not self._anchors:
            rates = [rate.astype(np.float32) for rate in self._rates]
            machine = Machine(
                job.networks[0].astype(np.float32), rates, self._variance, 3, self._seed
            )
            # A sweep keeps each state in its row's mode without keeping the row.
            states = machine.gibbs(job.sample[::2] * job.gain, 1, job.source)
            chains = job.memory.get("chains", states)
            self._anchors = [
                np.concatenate([state, chain[:32]])
                for state, chain in zip(states, chains, strict=True)
            ]

    def _adopt(self, encoding: Encoding, networks: list[Network]) -> Self:
        super()._adopt(encoding, networks)
        self._anchors = []
        machine = Machine.without_data(self._networks()[0], self.n_mean_field_iter, self._seed)
        self._rates, self._variance = machine.rates, machine.variance
        return self

    def _log_normalizer(self) -> float:
        return self.log_partition().value

    def log_partition(
        self,
        *,
        method: str = "auto",
        n_chains: int | None = None,
        n_steps: int | None = None,
        tolerance: float | None = None,
        random_state: Any = None,
    ) -> LogPartition:
        """Return the log partition function, log Z.

        With no arguments this is the value that `score_samples` uses. It is computed on
        first use and kept until the parameters change.

        Parameters
        ----------
        method : {"auto", "exact", "ais", "reverse-ais"}, default="auto"
            "ais" anneals from independent units at the data's base rates. It tends to fall
            short of log Z, which flatters the model. "reverse-ais" anneals back from model
            samples and tends to overshoot, so the two bracket the truth. "auto" is "exact"
            where that is cheap, else "ais".
        n_chains : int, default=None
            Annealing chains, if `n_steps` is given; 128 by default.
        n_steps : int, default=None
            Annealing steps. By default they grow until the standard error meets `tolerance`
            and both directions agree, or until a budget of some tens of seconds is spent.
            A ``ConvergenceWarning`` says if more than 0.5 nats then remain in doubt.
        tolerance : float, default=None
            Standard error to aim for, in nats; 0.015 by default.
        random_state : int, RandomState or Generator, default=None
            Seeds the annealing. If None, the seed fixed in `fit` does.

        Returns
        -------
        log_partition : LogPartition
            A named tuple ``(value, stderr, exact)``.
        """
        check_is_fitted(self)
        one_of("auto", "exact", "ais", "reverse-ais").check("method", method)
        (integer(2) | one_of(None)).check("n_chains", n_chains)
        (integer(1) | one_of(None)).check("n_steps", n_steps)
        (POSITIVE | one_of(None)).check("tolerance", tolerance)
        seed = self._seed if random_state is None else self._draw_seed(random_state)
        machine = self._inference()
        network = machine.network
        settings = (method, n_chains, n_steps, tolerance, seed)
        key = joblib.hash((network.biases, list(network.couplings.values()), settings))
        if key not in self._cache:
            self._cache[key] = tuple(self._compute_log_partition(machine, *settings))
        return LogPartition(*self._cache[key])

    def _compute_log_partition(
        self,
        machine: Machine,
        method: str,
        n_chains: int | None,
        n_steps: int | None,
        tolerance: float | None,
        seed: int,
    ) -> LogPartition:
        plan = Enumeration(machine.network, np.ones(len(machine.variance), bool))
        if method == "exact" and not plan.grid.fits(_LOG2_MOST_CELLS):
            raise ValueError(
                "This model is too large to enumerate: the exact sum has "
                f"2**{plan.grid.log2_size:.0f} states. Use method='ais'."
            )
        if method == "exact" or (method == "auto" and plan.grid.fits(LOG2_CELLS_ONCE)):
            return LogPartition(plan.log_partition(), 0.0, True)
        annealer, in_reverse = (
            Annealer(machine.basins(None, Noise(seed)), seed, self._run),
            method == "reverse-ais",
        )
        if n_steps is not None or n_chains is not None:
            return annealer.estimate(n_chains or 128, n_steps or 1000, in_reverse)
        forward, reverse = annealer.adaptive(tolerance or _TOLERANCE)
        if max(2 * forward.stderr, partition.unexplained_gap(forward, reverse)) > _DOUBT:
            warnings.warn(
                f"log Z is uncertain: annealing gives {forward.value:.2f} +/- {forward.stderr:.2f} "
                f"and its reverse {reverse.value:.2f} +/- {reverse.stderr:.2f}, so scores may be "
                "too high. Call log_partition(n_steps=...) with more steps to see by how much.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return reverse if in_reverse else forward

    def free_energy(self, X: Any, *, n_draws: int | None = None) -> Array:
        """Return the free energy of each row: ``-score_samples(X) - log Z``.

        It needs no log Z, so it is the cheap way to rank rows. It is exact for a restricted
        machine on complete rows, and for small models; otherwise an estimate from above.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows.
        n_draws : int, default=None
            Importance samples a row, as in `score_samples`.

        Returns
        -------
        free_energy : ndarray of shape (n_samples,)
            Lower for likelier rows.
        """
        log_weights = self._log_weights_of(self._table(X), n_draws)
        empty = np.isnan(log_weights)
        if empty.any():
            log_weights[empty] = self._log_normalizer()
        return -log_weights

    def pseudo_likelihood(self, X: Any) -> Array:
        """Return, for each row, the sum over its cells of log p(cell | the other cells).

        Every discrete cell is tried at each of its levels, so the result is exact wherever
        `free_energy` is.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Complete rows. Continuous columns need a small model or no hidden units.

        Returns
        -------
        pseudo_likelihood : ndarray of shape (n_samples,)
            Nats a row.
        """
        table, machine = self._table(X), self._inference()

        def compute(values: Array, _: Any) -> Array:
            if np.isnan(values).any():
                raise ValueError("pseudo_likelihood needs rows with no missing or unseen values.")
            return pseudo_likelihood(machine, values) + self._encoding.log_jacobian(values)

        return self._map_rows(table, np.float64, (), compute)

    def gibbs(self, X: Any, n_steps: int = 1, *, random_state: Any = None) -> Any:
        """Run a Gibbs chain from each row, and return where it ends.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Starting rows.
        n_steps : int, default=1
            Sweeps over all units.
        random_state : int, RandomState or Generator, default=None
            Seeds the chains. If None, the estimator's `random_state` does, and each call
            continues with fresh noise.

        Returns
        -------
        X_new : ndarray or data frame of shape (n_samples, n_features)
            Rows in the data's own labels and units.
        """
        table, encoding = self._table(X), self._encoding
        integer(1).check("n_steps", n_steps)
        machine = self._inference(np.float32)
        seed = [self._draw_seed(random_state)]
        if random_state is None:
            self._cache["n_gibbs_calls"] = self._cache.get("n_gibbs_calls", 0) + 1
            seed.append(self._cache["n_gibbs_calls"])

        def advance(rows: slice, values: Array, _: Any) -> Array:
            states = machine.gibbs(values, n_steps, Noise([*seed, rows.start]))
            return encoding.decode(states[0], commit=True)

        columns = np.concatenate(self._map_blocks(table, np.float32, advance))
        return write_rows(columns, encoding.labels, self._layout)
