"""log Z, for the estimators that have an undirected part."""

import warnings
from abc import abstractmethod
from hashlib import md5
from typing import Any

import joblib
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from skbm import _ops as ops
from skbm._estimators.base import Generative
from skbm._estimators.dispatch import on_own_device
from skbm._estimators.parameters import POSITIVE, integer, one_of
from skbm._inference import partition
from skbm._inference.exact import Enumeration
from skbm._inference.partition import Annealer, LogPartition
from skbm._inference.undirected import LOG2_CELLS_ONCE, Machine
from skbm._model.network import Network
from skbm._ops import Noise

_LOG2_MOST_CELLS = 33
_TOLERANCE = 0.015
#: Doubt about log Z, in nats, beyond which models can no longer be ranked by it.
_DOUBT = 0.5


class Normalised(Generative):
    """A model whose probabilities share a partition function."""

    @abstractmethod
    def _machine(self) -> Machine:
        """Return the undirected part."""

    def _log_normalizer(self) -> float:
        return self.log_partition().value

    @on_own_device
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
            "ais" anneals from independent units at the data's base means. It tends to fall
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
        machine = self._machine()
        network = machine.network
        settings = (method, n_chains, n_steps, tolerance, seed)
        key = self._cache_key(network, settings)
        if key not in self._cache:
            self._cache[key] = tuple(self._compute_log_partition(machine, *settings))
        return LogPartition(*self._cache[key])

    def _cache_key(self, network: Network, settings: tuple[Any, ...]) -> str:
        """Return a hash of the parameters, by way of a quicker one that depends on rounding."""
        couplings = list(network.couplings.values())
        sketches = [array @ np.cos(np.arange(array.shape[1])) for array in couplings]
        content = b"".join(np.asarray(array).tobytes() for array in (*network.biases, *sketches))
        quick = f"{md5(content, usedforsecurity=False).hexdigest()} {settings}"
        if quick not in self._cache:
            self._cache[quick] = joblib.hash((*ops.to_host((network.biases, couplings)), settings))
        return self._cache[quick]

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
        annealer = Annealer(machine.basins(None, Noise(seed)), seed, machine.workers)
        in_reverse = method == "reverse-ais"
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
