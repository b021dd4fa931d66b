"""What every estimator that is made of networks has: `fit` and `transform`."""

from abc import abstractmethod
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from skbm import _ops as ops
from skbm._data.dask import client_for, cluster_rows
from skbm._data.encoding import Encoded, Encoding
from skbm._data.frames import Table
from skbm._data.growth import encoding_for
from skbm._data.missingness import fit_missingness
from skbm._data.rows import Rows, weighted_rows
from skbm._data.writing import array_layout
from skbm._estimators.blocks import Blocks
from skbm._estimators.callbacks import CallbackSupportMixin, EpochTasks, with_callbacks
from skbm._estimators.dispatch import on_device_of, on_input_device
from skbm._estimators.parameters import Data, UnitType
from skbm._estimators.tabular import Attributes, Tabular, column_attributes
from skbm._learn import resume
from skbm._learn.config import Options, TrainConfig, hidden_type, summary
from skbm._learn.data import TrainingData
from skbm._learn.features import location_and_scale
from skbm._learn.init import Start
from skbm._learn.monitor import Monitor, StopTraining
from skbm._learn.recipes import Recipe
from skbm._learn.state import Progress, Record, TrainState
from skbm._learn.trainer import DivergenceError
from skbm._model.network import Network, States
from skbm._ops import Array, Noise
from skbm.units import Categorical, Units, layer_of

if TYPE_CHECKING:
    from distributed import Client


_NO_NOISE = Noise(0)


class Model(ClassNamePrefixFeaturesOutMixin, TransformerMixin, CallbackSupportMixin, Tabular):
    """Parameters live in the public attributes; networks are views built on demand."""

    #: Makes the first parameters, and trains them.
    _start: ClassVar[Start]
    _recipe: ClassVar[Recipe]

    warm_start: bool
    hidden_units_: UnitType
    hidden_location_: Array | None
    hidden_scale_: Array | None
    history_: list[Record]
    #: Mean of each layer, and variance of the visible one, over the training rows.
    _means: States
    _variance: Array
    _seed: int
    _progress: Progress

    @abstractmethod
    def _networks(self) -> list[Network]:
        """Return the parameters, sharing memory with the public attributes."""

    @abstractmethod
    def _published(self, networks: list[Network]) -> Attributes:
        """Return the public attributes that hold these parameters."""

    @abstractmethod
    def _inference_for(self, state: TrainState, variance: Array) -> Any:
        """Return what answers questions about the state's parameters."""

    def _lateral_layers(self, layers: list[Units]) -> list[int]:
        """Return the layers whose units are coupled to each other, or refuse the layers."""
        return []

    def _label_units(self, n_classes: int) -> Units:
        return Categorical([n_classes])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.array_api_support = True
        return tags

    def fit(
        self, X: Data, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the model to the rows of `X`.

        If it fails, the estimator stays as it was. If it is interrupted, the estimator
        keeps what it has learned so far, and ``warm_start=True`` goes on from there.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Numbers or text. Missing cells are marginalised.
        y : None
            Passed on to callbacks, and otherwise ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Weight of each row. Whole numbers act exactly as repeated rows.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        return self._fit(X, y, sample_weight, partial=False)

    def _fit(
        self,
        X: Data,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None,
        partial: bool,
        **labels: Data,
    ) -> Self:
        self._check_parameters()
        fresh = not ((partial or self.warm_start) and self.__sklearn_is_fitted__())
        options = Options.of(vars(self), partial=partial, fresh=fresh)
        metadata = None if sample_weight is None else {"sample_weight": sample_weight}
        with on_device_of(X), client_for(X) as client:
            if client is not None and not np.isnan(self.missing_values):
                raise ValueError("On a cluster, missing cells must be NaN: recode missing_values.")
            rows, known = self._training_rows(X, y, sample_weight, options, client, **labels)
            if rows is None:
                return self
            known["_seed"] = self._draw_seed() if fresh else self._seed
            for retry in (False, True):
                try:
                    self._run(
                        rows, known, replace(options, retry=retry), X=X, y=y, metadata=metadata
                    )
                    break
                except DivergenceError as error:
                    if retry or options.learning_rate != "auto":
                        raise DivergenceError(
                            f"Training diverged: {error}. Lower learning_rate (it is "
                            f"{options.learning_rate!r}); 'auto' suits most data."
                        ) from None
        return self

    def _training_rows(
        self,
        X: Data,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None,
        options: Options,
        client: "Client | None",
        **labels: Data,
    ) -> tuple[Rows | None, Attributes]:
        """Return the rows to train on, if any, and the attributes that follow from them alone."""
        if client is None:
            table, known = self._first_read(X, options.fresh)
            is_done = self._fit_table(table, known, sample_weight, options)
            return None if is_done else weighted_rows(table, sample_weight), known
        rows = cluster_rows(client, X, sample_weight)
        return rows, self._first_read(rows.table.values, options.fresh)[1]

    def _fit_table(
        self, table: Table, known: Attributes, sample_weight: ArrayLike | None, options: Options
    ) -> bool:
        """Fit a table that needs no gradient steps, and return whether it was one."""
        return False

    @with_callbacks
    def _run(self, rows: Rows, known: Attributes, options: Options, **user_data: object) -> None:
        """Train on copies, and change the estimator only if that ends well or by Ctrl-C."""
        old = None if options.fresh else self._encoding
        encoding, places = encoding_for(rows, self.visible_units, old, options.partial)
        data = TrainingData(replace(rows, table=encoding.aligned(rows.table)), encoding)
        hidden = hidden_type(options, encoding, None if options.fresh else self.hidden_units_)
        state = self._first_state(data, places, hidden, known, options)
        monitor = Monitor(type(self).__name__, self._workers)

        def fitted() -> Attributes:
            return known | self._fitted(state, data, hidden, options, monitor.config)

        monitor.listener = tasks = EpochTasks(self, lambda: deepcopy(fitted()), **user_data)
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            try:
                with suppress(StopTraining):
                    type(self)._recipe(state, data, options, monitor)
            except KeyboardInterrupt:
                self._assign(fitted(), options.fresh)
                raise
            attributes = fitted()
            tasks.close()
        self._assign(attributes, options.fresh)

    def _first_state(
        self,
        data: TrainingData,
        places: Array | None,
        hidden: UnitType,
        known: Attributes,
        options: Options,
    ) -> TrainState:
        """Return new parameters, or copies of the fitted ones with their units at new `places`."""
        layers = [data.units, *(layer_of(hidden, size) for size in options.n_components)]
        if "classes_" in known:
            layers.append(self._label_units(known["classes_"].shape[0]))
        lateral, history = self._lateral_layers(layers), [] if options.fresh else self.history_[:]
        seed = known["_seed"]
        state = TrainState([], [], Noise([seed, len(history)]), seed, history=history)
        if options.fresh or places is not None:
            type(self)._start(state, layers, data, options)
        if not options.fresh:
            resume.carry_over(state, self._state(np.float32), layers, places)
        state.networks = [network.working_copy() for network in state.networks]
        state.means = [mean.astype(np.float32) for mean in state.means]
        resume.set_lateral(state, data, lateral, options.coupling_mask)
        return state

    def _fitted(
        self,
        state: TrainState,
        data: TrainingData,
        hidden: UnitType,
        options: Options,
        config: TrainConfig | None,
    ) -> Attributes:
        """Return the attributes of a model whose training has ended at this state."""
        variance = data.variance(state.means[0])
        inference = self._inference_for(state, variance)
        posterior = inference.rough_means(data.sample)
        networks = [network.astype(data.rows.table.float_type) for network in state.networks]
        scaling: tuple[Array | None, Array | None] = None, None
        if config is not None and config.scales_features:
            scaling = location_and_scale(inference.rough_means, state, data)
        attributes: Attributes = self._attributes(data.encoding.learned(), networks, hidden) | {
            "hidden_location_": scaling[0],
            "hidden_scale_": scaling[1],
            "_missingness": fit_missingness(data.rows, data.encoding.columns),
            "_variance": variance,
        }
        # scikit-learn wants every array where the data was, and no wider in type.
        for name, value in attributes.items():
            if getattr(value, "dtype", None) == np.float64:
                attributes[name] = attributes[name].astype(data.rows.table.float_type, copy=False)
        on_host = {name: attributes.pop(name) for name in ("categories_", "marginals_")}
        return (
            ops.exported(attributes)
            | on_host
            | {
                "config_": summary(config),
                "history_": state.history,
                "n_iter_": len(state.history),
                "_means": ops.to_host(resume.layer_means(state, data, posterior, options.partial)),
                "_progress": state.progress.to_keep(),
            }
        )

    def _attributes(
        self, encoding: Encoding, networks: list[Network], hidden: UnitType
    ) -> Attributes:
        columns = encoding.columns
        return (
            self._published(networks)
            | column_attributes(encoding)
            | {
                "hidden_units_": hidden,
                "hidden_location_": None,
                "hidden_scale_": None,
                "visible_location_": np.array([column.location for column in columns]),
                "visible_scale_": np.array([column.scale for column in columns]),
                "marginals_": [column.marginal and column.marginal.plain() for column in columns],
            }
        )

    def _adopt(self, encoding: Encoding, networks: list[Network]) -> Self:
        """Become a fitted model with parameters that came without data."""
        self._check_parameters()
        hidden = hidden_type(Options.of(vars(self)), encoding, None, given=True)
        self.__dict__.update(self._attributes(encoding, networks, hidden))
        self.n_features_in_, self.n_iter_, self.history_ = len(encoding.columns), 0, []
        self.config_, self._layout, self._missingness = summary(None), array_layout(), None
        self._seed, self._progress = self._draw_seed(), Progress()
        return self

    def _hidden_layers(self, biases: list[Array]) -> list[Units]:
        return [layer_of(self.hidden_units_, bias.shape[0]) for bias in biases]

    def _state(self, dtype: DTypeLike) -> TrainState:
        """Return a view of the fitted model, which is not to be trained."""
        networks = [network.astype(dtype) for network in self._networks()]
        return TrainState(networks, self._means, _NO_NOISE, self._seed, self._progress)

    def _inference(self, dtype: DTypeLike = np.float64) -> Any:
        return self._inference_for(self._state(dtype), ops.to_host(self._variance))

    @property
    def _width(self) -> int:
        return sum(map(len, self._means))

    def _output_layers(self) -> list[int]:
        layers = list(range(1, len(self._means)))
        return layers if getattr(self, "output_layers", "top") == "all" else layers[-1:]

    @property
    def _n_features_out(self) -> int:
        return sum(len(self._means[layer]) for layer in self._output_layers())

    def _hidden_means(self, inference: Any, values: Array) -> States:
        return inference.hidden_means(values)

    @on_input_device
    def transform(self, X: Data) -> Array:
        """Return the posterior means of the hidden units.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Rows. Missing cells and unseen categories are marginalised.

        Returns
        -------
        H : ndarray of shape (n_samples, n_features_out)
            The means, which are in [0, 1] for Bernoulli units. If `hidden_scale_` is not
            None, as after fitting rectified units, it is ``max(mean - hidden_location_, 0) *
            hidden_scale_`` instead. It is float32 if `X` is, else float64.
        """
        features = self._transform(self._blocks(X))
        if self.hidden_location_ is not None and self.hidden_scale_ is not None:
            features -= ops.to_host(self.hidden_location_).astype(features.dtype)
            np.maximum(features, 0, out=features)
            features *= ops.to_host(self.hidden_scale_).astype(features.dtype)
        return features

    def _transform(self, blocks: Blocks) -> Array:
        dtype = blocks.table.float_type
        inference, layers = self._inference(dtype), self._output_layers()

        def means(block: Encoded) -> Array:
            hidden = self._hidden_means(inference, block.values)
            if len(layers) == 1:
                return hidden[layers[0] - 1]
            return np.concatenate([block.values[:, :0], *hidden], axis=1)

        return blocks.collect(means, dtype, (self._n_features_out,))
