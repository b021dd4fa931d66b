"""The fitted state that every estimator shares, and how it is saved."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import validate_data

from skbm import _ops as ops
from skbm._data.encoding import Encoding
from skbm._data.frames import Table, read_table
from skbm._data.schema import Column
from skbm._data.writing import Layout
from skbm._estimators.callbacks import CallbackSupportMixin
from skbm._estimators.parameters import RULES, Rule
from skbm._inference.directed import BeliefInference
from skbm._inference.undirected import Machine
from skbm._model.network import Network
from skbm._ops import Array
from skbm._ops.workers import Workers

FORMAT_VERSION = 1
Inference = Machine | BeliefInference


class Model(CallbackSupportMixin, BaseEstimator, ABC):
    """Parameters live in the public attributes; networks are views built on demand."""

    _rules: ClassVar[Mapping[str, Rule]] = RULES

    n_jobs: int | None
    verbose: int
    random_state: Any
    n_features_in_: int
    _encoding: Encoding
    _layout: Layout
    #: Mean of each layer, and variance of the visible one, over the training rows.
    _means: list[Array]
    _variance: Array
    _seed: int
    #: What further training resumes from: chains and optimiser state.
    _memory: dict[Any, Any]
    _cache: dict[str, Any]

    @abstractmethod
    def _networks(self) -> list[Network]:
        """Return the parameters, sharing memory with the public attributes."""

    @abstractmethod
    def _publish(self, networks: list[Network]) -> None:
        """Store the parameters in the public attributes."""

    @abstractmethod
    def _inference_for(self, networks: list[Network], means: list[Array], variance: Array) -> Any:
        """Return the `Inference` that answers questions about these parameters."""

    def _inference(self, dtype: Any = np.float64) -> Any:
        networks = [network.astype(dtype) for network in self._networks()]
        return self._inference_for(networks, self._means, self._variance)

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments, unchanged, as attributes."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_encoding")

    def _check_parameters(self) -> None:
        for name, rule in self._rules.items():
            if name in vars(self):
                rule.check(name, getattr(self, name))

    def _read(self, X: Any, *, reset: bool = False) -> Table:
        table = read_table(X)
        validate_data(self, X if table.names else table.values, reset=reset, skip_check_array=True)
        return table

    def _set_encoding(self, encoding: Encoding) -> None:
        self._encoding = encoding
        columns = encoding.columns
        self.visible_units_ = np.array([column.kind for column in columns], dtype=object)
        self.visible_location_ = np.array([column.location for column in columns])
        self.visible_scale_ = np.array([column.scale for column in columns])
        self.categories_ = [
            list(column.labels or column.levels) if column.kind == "categorical" else None
            for column in columns
        ]

    @property
    def _workers(self) -> Workers:
        return Workers(self.n_jobs, self.verbose)

    def _draw_seed(self, random_state: Any = None) -> int:
        """Draw a seed from `random_state`, or if that is None from the estimator's own."""
        state = self.random_state if random_state is None else random_state
        if isinstance(state, np.random.Generator):
            return int(state.integers(2**31))
        return int(check_random_state(state).randint(2**31 - 1))

    def _adopt(self, encoding: Encoding, networks: list[Network]) -> Self:
        """Become a fitted model with parameters that came without data."""
        self._check_parameters()
        self._set_encoding(encoding)
        self._publish(networks)
        self.n_features_in_, self.n_iter_ = len(encoding.columns), 0
        self.history_: list[dict[str, Any]] = []
        self._layout = {"library": None, "cell_types": {}}
        self._seed, self._memory, self._cache = self._draw_seed(), {}, {}
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = dict(ops.to_host(vars(self)), format_version=FORMAT_VERSION)
        if "_encoding" in state:
            state["_encoding"] = [column._asdict() for column in self._encoding.columns]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("format_version")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This model was saved in format {version}, but this release of skbm reads "
                f"formats up to {FORMAT_VERSION}. Upgrade skbm."
            )
        if "_encoding" in state:
            state["_encoding"] = Encoding([Column(**column) for column in state["_encoding"]])
        if "_rates" in state:
            state["_means"] = state.pop("_rates")
        # Parameters added since the model was saved take their defaults.
        self.__dict__.update(vars(type(self)()) | state)
