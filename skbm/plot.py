"""Pictures of fitted models, as scikit-learn Display classes.

They need matplotlib, which the ``plot`` extra installs. Each is made by ``from_estimator``,
draws on ``ax=`` if given, and keeps what it drew as ``ax_`` and ``figure_``.
"""

from abc import ABC, abstractmethod
from math import ceil, isqrt, sqrt
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skbm import _ops as ops
from skbm._data.encoding import Encoding
from skbm._data.frames import read_table
from skbm._estimators.docs import shared_docs
from skbm._estimators.parameters import Data, Seed, integer
from skbm._ops import Array
from skbm.diagnostics import Moments, compare_moments

__all__ = [
    "CouplingDisplay",
    "FilterDisplay",
    "MomentDisplay",
    "SampleDisplay",
    "TrainingCurveDisplay",
]

_MOST_NAMED_COLUMNS = 40
_MOST_POINTS = 20_000


class _Display(ABC):
    ax_: Any
    figure_: Any

    @abstractmethod
    def _draw(self, ax: Any, **style: Any) -> None:
        """Draw on the axes."""

    def plot(self, ax: Any = None, **style: Any) -> Self:
        """Draw the picture.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default a new figure.
        **style : dict
            Passed on to matplotlib's ``imshow``, ``plot`` or ``scatter``.

        Returns
        -------
        display : object
            This display.
        """
        ax = _pyplot().subplots(layout="constrained")[1] if ax is None else ax
        self.ax_, self.figure_ = ax, ax.figure
        self._draw(ax, **style)
        return self


def _pyplot() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("skbm.plot needs matplotlib: install skbm's 'plot' extra.") from error
    return pyplot


class _RowsDisplay(_Display):
    """Rows as a grid of images if they have an image shape, else as one heat map."""

    _row_label: str

    def __init__(
        self, rows: Array, *, image_shape: tuple[int, int] | None = None, names: Any = None
    ) -> None:
        self.rows, self.image_shape, self.names = rows, image_shape, names

    def _draw_rows(self, ax: Any, rows: Array, style: dict[str, Any]) -> None:
        style = {"interpolation": "nearest", **style}
        if self.image_shape is not None:
            self.image_ = ax.imshow(_mosaic(rows, self.image_shape), **style)
            ax.set_axis_off()
            return
        self.image_ = ax.imshow(rows, **{"aspect": "auto", **style})
        ax.set_ylabel(self._row_label)
        _name_ticks(ax.yaxis, None)
        _name_ticks(ax.xaxis, self.names, rotation=90)


class FilterDisplay(_RowsDisplay):
    """The weights between each first-layer hidden unit and the visible units.

    Parameters
    ----------
    rows : ndarray of shape (n_filters, n_units)
        One hidden unit a row. Each is drawn on its own scale: red above 0, blue below.
    image_shape : tuple of int, default=None
        Height and width, to draw each row as an image.
    names : sequence of str, default=None
        Names of the visible units.
    """

    _row_label = "Hidden unit"

    def _draw(self, ax: Any, **style: Any) -> None:
        scaled = self.rows / abs(self.rows).max(axis=1, keepdims=True).clip(1e-12)
        self._draw_rows(ax, scaled, {"cmap": "RdBu_r", "vmin": -1, "vmax": 1, **style})

    @classmethod
    @shared_docs
    def from_estimator(
        cls,
        estimator: Any,
        *,
        n_filters: int = 64,
        image_shape: Any = "auto",
        ax: Any = None,
        **style: Any,
    ) -> Self:
        """Draw a model's filters, those with the most effect on the training rows first.

        An ordered column may have two units. An image shows the one that rises with the value.
        A heat map also shows the one that rises toward both ends, as "name, squared".

        Parameters
        ----------
        estimator : skbm estimator
            A fitted model with hidden units.
        n_filters : int, default=64
            The most to draw.
        {image_shape}
        {display}
        """
        check_is_fitted(estimator)
        integer(1).check("n_filters", n_filters)
        weights = estimator._networks()[0].couplings.get((0, 1))
        if weights is None:
            raise ValueError("This model has no hidden units, and so no filters.")
        rows, encoding = ops.to_host(weights).T, estimator._encoding
        # A large weight on a column that never varies has no effect.
        rows = rows[
            np.argsort(-(rows**2) @ ops.to_host(estimator._variance), kind="stable")[:n_filters]
        ]
        shape, names = _image_shape(estimator, image_shape), _column_names(estimator)
        if shape is None:
            return cls(rows, names=_unit_names(encoding, names)).plot(ax, **style)
        pixels = np.zeros((len(rows), len(names)))
        shown = ~_is_second_statistic(encoding)
        pixels[:, encoding.column_of[shown]] = rows[:, shown]
        return cls(pixels, image_shape=shape).plot(ax, **style)


class SampleDisplay(_RowsDisplay):
    """Rows that a model draws, or any others.

    Parameters
    ----------
    rows : ndarray of shape (n_samples, n_features)
        Numbers; NaN is left blank. In a heat map each column has its own scale.
    image_shape : tuple of int, default=None
        Height and width, to draw each row as an image.
    names : sequence of str, default=None
        Names of the columns.
    """

    _row_label = "Sample"

    def _draw(self, ax: Any, **style: Any) -> None:
        rows = np.asarray(self.rows, dtype=float)
        if self.image_shape is None:
            low, high = np.fmin.reduce(rows), np.fmax.reduce(rows)
            rows = (rows - low) / np.where(high > low, high - low, 1)
        self._draw_rows(ax, rows, {"cmap": "gray_r", **style})

    @classmethod
    @shared_docs
    def from_estimator(
        cls,
        estimator: Any,
        *,
        n_samples: int = 64,
        given: Data = None,
        random_state: Seed = None,
        image_shape: Any = "auto",
        ax: Any = None,
        **style: Any,
    ) -> Self:
        """Draw samples from a model, and show them.

        Parameters
        ----------
        estimator : skbm estimator
            A fitted model that has `sample`.
        n_samples : int, default=64
            Number of samples.
        given : array-like of shape (n_features,), default=None
            A row with NaN in the cells to draw.
        random_state : int, RandomState or Generator, default=None
            Seeds the samples. If None, the estimator's `random_state` does.
        {image_shape}
        {display}
        """
        check_is_fitted(estimator)
        shape = _image_shape(estimator, image_shape)
        samples = estimator.sample(n_samples, given=given, random_state=random_state)
        rows, columns = read_table(samples).dense(slice(None)), estimator._encoding.columns
        low, high = min(c.low for c in columns), max(c.high for c in columns)
        if shape is not None and np.isfinite([low, high]).all():
            # Gaussian draws overshoot the range of the data, which would grey the background.
            style = {"vmin": low, "vmax": high, **style}
        return cls(rows, image_shape=shape, names=_column_names(estimator)).plot(ax, **style)


class TrainingCurveDisplay(_Display):
    """The held-out log-likelihood during training.

    Parameters
    ----------
    epochs, scores : ndarray
        When the held-out rows were scored, and their mean in nats.
    """

    def __init__(self, epochs: Array, scores: Array) -> None:
        self.epochs, self.scores = epochs, scores

    def _draw(self, ax: Any, **style: Any) -> None:
        (self.line_,) = ax.plot(self.epochs, self.scores, **{"marker": "o", **style})
        ax.set(xlabel="Epoch", ylabel="Held-out log-likelihood, nats")
        if "label" in style:
            ax.legend()

    @classmethod
    @shared_docs
    def from_estimator(cls, estimator: Any, *, ax: Any = None, **style: Any) -> Self:
        """Draw the scores in a model's `history_`.

        Parameters
        ----------
        estimator : skbm estimator
            A model fitted with ``early_stopping=True``.
        {display}
        """
        check_is_fitted(estimator)
        records = [(record["epoch"], record["validation_score"]) for record in estimator.history_]
        scored = [record for record in records if not np.isnan(record[1])]
        if not scored:
            raise ValueError(
                "history_ holds no held-out scores. They need gradient training by fit, with "
                "early_stopping=True and at least 100 rows."
            )
        return cls(*np.transpose(scored)).plot(ax, **style)


class CouplingDisplay(_Display):
    """The direct couplings between columns.

    Parameters
    ----------
    couplings : ndarray of shape (n_features, n_features)
        Red above 0, blue below.
    names : sequence of str, default=None
        Names of the columns.
    label : str, default="Coupling"
        The label of the colour bar.
    """

    def __init__(self, couplings: Array, *, names: Any = None, label: str = "Coupling") -> None:
        self.couplings, self.names, self.label = couplings, names, label

    def _draw(self, ax: Any, **style: Any) -> None:
        limit = float(abs(self.couplings).max()) or 1.0
        signed = self.couplings.min() < 0
        colours = {"cmap": "RdBu_r" if signed else "Reds", "vmin": -limit * signed, "vmax": limit}
        self.image_ = ax.imshow(self.couplings, **colours | style)
        ax.figure.colorbar(self.image_, ax=ax, label=self.label)
        _name_ticks(ax.xaxis, self.names, rotation=90)
        _name_ticks(ax.yaxis, self.names)

    @classmethod
    @shared_docs
    def from_estimator(cls, estimator: Any, *, ax: Any = None, **style: Any) -> Self:
        """Draw `visible_couplings_`, or `coupling_strengths` unless each column is one unit.

        Parameters
        ----------
        estimator : BoltzmannMachine
            A fitted model.
        {display}
        """
        check_is_fitted(estimator)
        if not hasattr(estimator, "visible_couplings_"):
            raise TypeError("Only a BoltzmannMachine has couplings between its columns.")
        names, encoding = _column_names(estimator), estimator._encoding
        if np.array_equal(encoding.column_of, range(len(names))) and not encoding.is_category.any():
            return cls(ops.to_host(estimator.visible_couplings_), names=names).plot(ax, **style)
        strengths = estimator.coupling_strengths()
        return cls(strengths, names=names, label="Coupling strength").plot(ax, **style)


class MomentDisplay(_Display):
    """The means and covariances of samples against those of the data.

    Means are scaled by each column's root mean square in the data, and covariances by its
    standard deviation, so that all lie from -1 to 1. A perfect model is on the diagonal.

    Parameters
    ----------
    moments : Moments
        As `skbm.diagnostics.compare_moments` returns them.
    """

    def __init__(self, moments: Moments) -> None:
        self.moments = moments

    def _draw(self, ax: Any, **style: Any) -> None:
        moments = self.moments
        variance = moments.data_covariance.diagonal()
        varying = np.flatnonzero(variance > 1e-12 * moments.data_mean**2)
        first, second = (varying[index] for index in np.triu_indices(len(varying), 1))
        step = max(1, ceil(len(first) / _MOST_POINTS))
        pairs = first[::step], second[::step]
        scale = np.sqrt(variance[pairs[0]] * variance[pairs[1]])
        covariances = moments.data_covariance[pairs], moments.sample_covariance[pairs]
        size = np.sqrt(variance + moments.data_mean**2)[varying]
        means = moments.data_mean[varying], moments.sample_mean[varying]
        ax.scatter(
            *(covariances / scale), **{"s": 6, "alpha": 0.5, "label": "Covariances", **style}
        )
        ax.scatter(*(means / size), **{"s": 18, "label": "Means", **style})
        ax.axline((0, 0), slope=1, color="grey", linewidth=0.8)
        ax.set(xlabel="Data, scaled", ylabel="Samples, scaled", aspect="equal")
        ax.legend()

    @classmethod
    @shared_docs
    def from_estimator(
        cls,
        estimator: Any,
        X: Data,
        *,
        n_samples: int = 1000,
        random_state: Seed = None,
        ax: Any = None,
        **style: Any,
    ) -> Self:
        """Draw samples from a model, and set their moments against those of `X`.

        Parameters
        ----------
        estimator : skbm estimator
            A fitted model that has `sample`.
        X : array-like, sparse matrix or data frame of shape (n_rows, n_features)
            Rows like the training data.
        n_samples : int, default=1000
            Number of samples.
        random_state : int, RandomState or Generator, default=None
            Seeds the samples. If None, the estimator's `random_state` does.
        {display}
        """
        moments = compare_moments(estimator, X, n_samples=n_samples, random_state=random_state)
        return cls(moments).plot(ax, **style)


def _column_names(estimator: Any) -> list[str]:
    return list(map(str, estimator._layout.get("names") or range(estimator.n_features_in_)))


def _is_second_statistic(encoding: Encoding) -> Array:
    return ~encoding.is_category & (np.diff(encoding.column_of, prepend=-1) == 0)


def _unit_names(encoding: Encoding, names: list[str]) -> list[str]:
    """Name each unit for its column, and for its level or statistic if there are several."""
    return [
        f"{names[key[0]]} = {key[-1]}" if is_level else names[key[0]] + ", squared" * is_second
        for key, is_level, is_second in zip(
            encoding.unit_keys(),
            encoding.is_category.tolist(),
            _is_second_statistic(encoding).tolist(),
            strict=True,
        )
    ]


def _name_ticks(axis: Any, names: Any, **style: Any) -> None:
    axis.set_major_locator(_pyplot().MaxNLocator(integer=True))
    if names is not None and len(names) <= _MOST_NAMED_COLUMNS:
        # Names are users' text: a dollar sign in one must not start a formula.
        axis.set_ticks(range(len(names)), list(names), parse_math=False, usetex=False, **style)


def _image_shape(estimator: Any, shape: Any) -> tuple[int, int] | None:
    n_columns = estimator.n_features_in_
    if isinstance(shape, str) and shape == "auto":
        side = isqrt(n_columns)
        is_image = side >= 6 and side**2 == n_columns and not any(estimator.categories_)
        return (side, side) if is_image else None
    if shape is not None and (np.shape(shape) != (2,) or np.prod(shape) != n_columns):
        raise ValueError(f"image_shape must be a height and a width with {n_columns} cells.")
    return shape


def _mosaic(rows: Array, shape: tuple[int, int]) -> Array:
    """Tile images into a row or a square grid, with NaN between them."""
    across = ceil(sqrt(len(rows))) if len(rows) > 12 else len(rows)
    down, height, width = ceil(len(rows) / across), shape[0] + 1, shape[1] + 1
    tiles = np.full((down * across, height, width), np.nan)
    tiles[: len(rows), :-1, :-1] = rows.reshape(-1, *shape)
    grid = tiles.reshape(down, across, height, width).swapaxes(1, 2)
    return grid.reshape(down * height, across * width)[:-1, :-1]
