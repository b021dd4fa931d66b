"""Convolutional features from a machine that is fitted to patches."""

from functools import partial
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import assert_all_finite, check_is_fitted, validate_data

from skbm import _ops as ops
from skbm._data.frames import Table, read_table
from skbm._data.images import image_shape_of, normalised, pooled, windows
from skbm._data.rows import weighted_rows
from skbm._estimators.generative import Generative
from skbm._estimators.parameters import AUTO, RULES, Data, Seed, integer
from skbm._estimators.rbm import RestrictedBoltzmannMachine
from skbm._estimators.tabular import draw_seed
from skbm._ops import Array, Shape
from skbm._ops.workers import Workers

_MOST_IMAGES, _MOST_CELLS, _MOST_PATCHES = 2000, 2**23, 20_000
#: Patches with less than this share of the images' variance keep their low contrast.
_CONTRAST_FLOOR = 0.3
#: A unit responds where its field is this many deviations above its mean on patches.
_THRESHOLD = 1.5
#: The features' summed variance, which suits a linear model's default penalty.
_TOTAL_VARIANCE = 100
_N_FILTERS, _IMAGES_A_TASK = 128, 256


class PatchFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Fit a machine to small patches of images, apply it at every position, and pool.

    Each patch is normalised for brightness and contrast. The field of each hidden unit, as a
    linear filter, is maximised over a grid of overlapping regions and rectified. The features
    are then centred and scaled for a linear model. They are themselves flat images, of shape
    `output_shape_`, so a second `PatchFeatures` can follow.

    Parameters
    ----------
    estimator : skbm estimator, default=None
        The machine, whose first hidden layer is used. By default it is
        ``RestrictedBoltzmannMachine(192, n_iter=5, early_stopping=False)``, of which the last
        128 units are used, since up to a third only follow one pixel.
    image_shape : tuple of int, "auto" or None, default="auto"
        (height, width) or (height, width, channels) of the image that each row holds, with
        channels varying fastest. One size may be -1. "auto" and None mean a grey or RGB square
        if the row's length allows, and otherwise a single line.
    patch_size : int or "auto", default="auto"
        Side of a patch. "auto" is 5, or 3 if the images' longer side is under 16.
    grid_size : int, default=5
        Pooling regions along each side, at most one for each position of a patch.
    n_jobs : int, default=None
        Joblib jobs for blocks of images. None is as many as BLAS has threads.
    random_state : int, RandomState or None, default=None
        Seeds the choice of patches. If given, it also replaces the estimator's own.

    Attributes
    ----------
    estimator_ : skbm estimator
        The machine, fitted to up to 20,000 patches, which are drawn in proportion to contrast.
    filters_ : ndarray of shape (n_units, patch_height, patch_width, channels)
        The linear filters that best match its units' fields.
    image_shape_, output_shape_ : tuple of int
        Height, width and channels of a row of input, and of a row of features.
    n_features_in_ : int
        Number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they are all strings.

    References
    ----------
    - Coates, A., Lee, H. and Ng, A. Y. (2011). An analysis of single-layer networks in
      unsupervised feature learning. AISTATS.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skbm import PatchFeatures
    >>> X = load_digits().data[:100]
    >>> patches = PatchFeatures(image_shape=(8, 8), grid_size=2, random_state=0).fit(X)
    >>> patches.output_shape_, patches.transform(X).shape
    ((2, 2, 128), (100, 512))
    """

    def __init__(
        self,
        estimator: Generative | None = None,
        *,
        image_shape: Any = "auto",
        patch_size: int | str = "auto",
        grid_size: int = 5,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.image_shape = image_shape
        self.patch_size = patch_size
        self.grid_size = grid_size
        self.n_jobs = n_jobs
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Data, y: ArrayLike | None = None) -> Self:
        """Fit the machine to patches of the images. If that fails, nothing changes.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Flat images, on any scale.
        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        (integer(1) | AUTO).check("patch_size", self.patch_size)
        integer(1).check("grid_size", self.grid_size)
        RULES["n_jobs"].check("n_jobs", self.n_jobs)
        fitted = type(self)(**self.get_params(deep=False))
        fitted._learn(fitted._read(X, reset=True))
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(vars(fitted))
        return self

    def _learn(self, table: Table) -> None:
        model = RestrictedBoltzmannMachine(3 * _N_FILTERS // 2, n_iter=5, early_stopping=False)
        model = model if self.estimator is None else clone(self.estimator)
        if not isinstance(model, Generative) or not np.all(model.get_params()["n_components"]):
            raise TypeError(f"estimator must be a machine with hidden units; got {model!r}.")
        if self.random_state is not None:
            model.set_params(random_state=self.random_state)
        self.image_shape_ = shape = image_shape_of(self.image_shape, self.n_features_in_)
        size, rows = self._patch_shape(shape), weighted_rows(table, None)
        n_images = min(rows.epoch_size, _MOST_IMAGES, max(16, _MOST_CELLS // prod(shape)))
        images = self._images(table, rows.evenly(n_images), np.float64)
        self._floor = _CONTRAST_FLOOR * float(images.var()) or 1.0
        views, rng = windows(images, size), np.random.default_rng(draw_seed(model.random_state))
        patches = _contrasting(views, self._floor, rng)

        filters, centred = self._fitted_filters(model, patches), patches - patches.mean(axis=0)
        filters = filters[:, -_N_FILTERS:] if self.estimator is None else filters
        filters /= (centred @ filters).std(axis=0) + 1e-12
        self.estimator_, self.filters_ = model, filters.T.reshape(-1, *views.shape[3:])
        self._thresholds = patches.mean(axis=0) @ filters + _THRESHOLD
        grid = (min(int(self.grid_size), n_places) for n_places in views.shape[1:3])
        self.output_shape_ = (*grid, len(self.filters_))
        self._n_features_out = prod(self.output_shape_)
        responses = self._responses(images)
        self._centre, variance = responses.mean(axis=0), float(responses.var(axis=0).sum())
        self._scale = (_TOTAL_VARIANCE / variance) ** 0.5 if variance > 1e-9 else 1.0

    def _fitted_filters(self, model: Generative, patches: Array) -> Array:
        model.fit(patches)
        # The last network is the one in which the visible units drive the hidden ones.
        coupling = model._networks()[-1].coefs[0]
        fields = model._blocks(patches).collect(
            lambda block: block.values @ coupling, shape=coupling.shape[1:]
        )
        return np.linalg.lstsq(patches - patches.mean(axis=0), fields, rcond=1e-3)[0]

    def _patch_shape(self, shape: Shape) -> Shape:
        if self.patch_size != "auto" and int(self.patch_size) > max(shape[:2]):
            raise ValueError(f"patch_size is {self.patch_size}, but the images are {shape[:2]}.")
        side = (5 if max(shape[:2]) >= 16 else 3) if self.patch_size == "auto" else self.patch_size
        return tuple(min(int(side), length) for length in shape[:2])

    def _read(self, X: Data, reset: bool = False) -> Table:
        table = read_table(X)
        validate_data(self, X if table.names else table.values, reset=reset, skip_check_array=True)
        if table.labels:
            raise ValueError(f"{table.describe(min(table.labels))} holds text, not pixels.")
        assert_all_finite(table.values, input_name="X")
        return table

    def _images(self, table: Table, rows: Array | slice, dtype: Any) -> Array:
        return table.dense(rows).astype(dtype, copy=False).reshape(-1, *self.image_shape_)

    def _responses(self, images: Array) -> Array:
        filters = self.filters_.reshape(len(self.filters_), -1).T.astype(images.dtype)
        views, parts = windows(images, self.filters_.shape[1:3]), []
        for block in ops.blocks(len(images), prod(views.shape[1:3]) * sum(filters.shape)):
            fields = normalised(views[block].reshape(-1, len(filters)), self._floor) @ filters
            parts.append(
                pooled(fields.reshape(*views[block].shape[:3], -1), self.output_shape_[:2])
            )
        responses = np.concatenate(parts) - self._thresholds.astype(images.dtype)
        return responses.clip(0).reshape(len(images), -1)

    def transform(self, X: Data) -> Array:
        """Return the pooled responses.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            Flat images, on the scale of those in `fit`.

        Returns
        -------
        features : ndarray of shape (n_samples, n_features_out)
            They are float64 if `X` is, else float32.
        """
        check_is_fitted(self)
        table = self._read(X)
        dtype = np.float64 if table.values.dtype == np.float64 else np.float32
        features: Array = np.empty((table.values.shape[0], self._n_features_out), dtype)

        def fill(rows: slice) -> None:
            features[rows] = self._responses(self._images(table, rows, dtype))
            features[rows] -= self._centre.astype(dtype)
            features[rows] *= self._scale

        blocks = ops.blocks(len(features), self.n_features_in_, _IMAGES_A_TASK * 1024)
        Workers(self.n_jobs).run((partial(fill, rows) for rows in blocks), in_process=True)
        return features


def _contrasting(views: Array, floor: float, rng: np.random.Generator) -> Array:
    """Draw normalised patches in proportion to their variance, so that few are blank."""
    n_places, width = prod(views.shape[:3]), prod(views.shape[3:])
    n_candidates = min(n_places, 5 * _MOST_PATCHES, max(2000, _MOST_CELLS // width))
    places = np.unravel_index(rng.choice(n_places, n_candidates, replace=False), views.shape[:3])
    patches = normalised(views[places].reshape(-1, width), floor)
    # These keys give a weighted sample without replacement.
    keys = rng.exponential(size=n_candidates) / ((patches**2).mean(axis=1) + 1e-9)
    # Rounding makes the machine the same for images on any scale.
    return patches[keys.argsort()[: min(_MOST_PATCHES, n_candidates // 2 + 1)]].round(4)
