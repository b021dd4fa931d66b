"""All that training changes."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from skbm import _ops as ops
from skbm._inference.mixture import Mixture
from skbm._model.network import Network, States
from skbm._ops import Array, Noise

#: One epoch of `history_`.
Record = dict[str, float]


@dataclass
class OptimizerState:
    """What an optimiser has learned about one group of parameters, by factor."""

    centres: dict[int, Array] = field(default_factory=dict)
    #: The running covariance times its leading directions.
    sketches: dict[int, Array] = field(default_factory=dict)
    #: (B, D) of the preconditioner I - B D.
    low_rank: dict[int, tuple[Array, Array]] = field(default_factory=dict)
    #: Adam's step count and its first and second moments, by parameter.
    moments: dict[str, tuple[int, Array, Array]] = field(default_factory=dict)


@dataclass
class Progress:
    """What lets a later call go on where this one ended."""

    n_updates: int = 0
    #: How many of the first hidden units each follow one column, and are not trained.
    n_column_units: int = 0
    #: The persistent chains, a layer each; empty if there are none yet.
    chains: States = field(default_factory=list)
    #: The inverse temperatures of parallel tempering.
    betas: list[float] = field(default_factory=list)
    optimizer: str = ""
    optimizer_states: list[OptimizerState] = field(default_factory=list)
    #: Where the rows lie under an undirected network, and the work that its log Z is worth.
    mixture: Mixture | None = None
    effort: float = np.inf

    @classmethod
    def of(cls, plain: dict[str, Any]) -> "Progress":
        """Undo `dataclasses.asdict`."""
        optimizers = [OptimizerState(**each) for each in plain["optimizer_states"]]
        mixture = plain["mixture"] and Mixture(*plain["mixture"])
        return replace(cls(**plain), optimizer_states=optimizers, mixture=mixture)

    def to_keep(self) -> "Progress":
        """Return a copy on the host, without the chains' visible states, which may be rows."""
        chains = [chain[:, :0] for chain in self.chains[:1]] + self.chains[1:]
        return replace(self, chains=chains).moved(ops.to_host)

    def moved(self, move: Callable[[Any], Any]) -> "Progress":
        """Return a copy with its arrays on the host or on a device."""
        return Progress.of(move(asdict(self)) | {"mixture": self.mixture})


@dataclass
class TrainState:
    """Float32 copies of the parameters, and the rest of what one call of `fit` works on."""

    networks: list[Network]
    #: The mean of each layer over the training rows.
    means: States
    rng: Noise
    #: Seeds the estimates that judge the run, so that they share their noise.
    seed: int
    progress: Progress = field(default_factory=Progress)
    history: list[Record] = field(default_factory=list)

    def of_layers(self, network: Network, first: int) -> "TrainState":
        """Return the state of a machine that is part of a stack, from layer `first` up."""
        means = self.means[first : first + len(network.units)]
        return replace(self, networks=[network], means=means)
