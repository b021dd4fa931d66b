"""Between users' parameter arrays and networks: `from_parameters` in, public attributes out."""

from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skbm._data.declarations import declared_kinds
from skbm._data.encoding import Encoding
from skbm._data.frames import Table
from skbm._data.marginal import Marginal
from skbm._data.schema import Column, custom_column, with_levels
from skbm._estimators.parameters import Categories, Marginals, VisibleUnits
from skbm._model.network import Network
from skbm._ops import Array


def checked(name: str, values: Any, shape: tuple[int, ...] | None = None) -> Array:
    """Return a finite float64 copy of the right shape, by default a vector; None is zeros."""
    array = np.zeros(shape or 0) if values is None else np.array(values, dtype=np.float64)
    if shape is not None and array.size == 0 and 0 in shape:
        return array.reshape(shape)
    if array.shape != (shape or (array.size,)):
        raise ValueError(f"{name} must have shape {shape or '(n,)'}; got {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return array


def _per_layer(name: str, arrays: Any, shapes: list[Any]) -> list[Array]:
    arrays = [None] * len(shapes) if arrays is None else arrays
    if len(arrays) != len(shapes):
        raise ValueError(f"{name} needs {len(shapes)} arrays; got {len(arrays)}.")
    return [checked(name, *pair) for pair in zip(arrays, shapes, strict=True)]


def given_stack(coefs: Any, intercepts: Any, least_layers: int = 1) -> Network:
    """Return the parameters of a layered model, as a network that has no units yet."""
    biases = [checked("intercepts", values) for values in intercepts]
    if len(biases) < least_layers or not all(map(len, biases)):
        raise ValueError(f"intercepts needs {least_layers} or more layers, none of them empty.")
    return Network.stack([], biases, _per_layer("coefs", coefs, list(pairwise(map(len, biases)))))


def given_recognition(generative: Network, coefs: Any, intercepts: Any) -> Network:
    """Return the upward parameters over the layers of `generative`; zeros by default."""
    shapes = [coef.shape for coef in generative.coefs]
    upward = _per_layer("recognition_intercepts", intercepts, [shape[1:] for shape in shapes])
    coefs = _per_layer("recognition_coefs", coefs, shapes)
    return Network.stack([], [generative.biases[0], *upward], coefs)


def n_components_of(network: Network) -> Any:
    sizes = tuple(map(len, network.biases[1:]))
    return sizes if len(sizes) > 1 else sum(sizes)


def given_encoding(
    n_units: int,
    visible_units: VisibleUnits,
    categories: Categories | None,
    marginals: Marginals | None,
    location: ArrayLike | None,
    scale: ArrayLike | None,
) -> Encoding:
    """Return the encoding for a visible layer that is described, not inferred from data."""
    n_columns = next((len(each) for each in (categories, marginals) if each is not None), n_units)
    kinds, _ = declared_kinds(visible_units, Table(np.empty((0, n_columns))))
    locations = checked("visible_location", location, (n_columns,))
    scales = checked("visible_scale", np.ones(n_columns) if scale is None else scale, (n_columns,))
    if (scales <= 0).any():
        raise ValueError("visible_scale must be positive.")
    columns = []
    for at, (kind, shift, size) in enumerate(
        zip(kinds, locations.tolist(), scales.tolist(), strict=True)
    ):
        levels = None if categories is None else categories[at]
        if levels is not None:
            listed: Any = range(int(levels)) if isinstance(levels, Integral) else levels
            listed = [str(level) if isinstance(level, str) else float(level) for level in listed]
            columns.append(with_levels(Column("categorical"), listed))
        elif kind == "categorical":
            raise ValueError(f"Column {at} is categorical, so `categories` must give its levels.")
        elif kind == "ordered":
            marginal = marginals and marginals[at]
            if not marginal:
                raise ValueError(f"Column {at} is ordered, so `marginals` must give its bins.")
            columns.append(
                Column(kind, marginal["low"], marginal["high"], True, marginal=Marginal(**marginal))
            )
        elif isinstance(kind, type):
            columns.append(custom_column(kind))
        elif kind == "count":
            step = float((scales > 1).all())
            columns.append(Column(kind, 0.0, np.inf, True, (0.0, step), scale=size))
        elif kind == "gaussian":
            columns.append(Column(kind, -np.inf, np.inf, between=True, location=shift, scale=size))
        else:
            kind, off = ("spin", shift - size) if kind == "spin" else ("bernoulli", shift)
            on = shift + size
            column = Column(kind, off, on, levels=(off, on))
            columns.append(column._replace(location=shift, scale=size))
    encoding = Encoding(columns)
    if encoding.units.width != n_units:
        raise ValueError(
            f"The columns need {encoding.units.width} visible units, but the parameters "
            f"have {n_units}."
        )
    return encoding


def layer_attributes(network: Network) -> dict[str, Array]:
    """Return the public attributes of a machine's first two layers."""
    return {
        "components_": network.couplings[0, 1].T,
        "intercept_visible_": network.biases[0],
        "intercept_hidden_": network.biases[1],
    }


def stack_attributes(generative: Network, recognition: Network | None = None) -> dict[str, Any]:
    """Return the public attributes of a layered model."""
    attributes = {"coefs_": generative.coefs, "intercepts_": generative.biases}
    if recognition is not None:
        attributes["recognition_coefs_"] = recognition.coefs
        attributes["recognition_intercepts_"] = recognition.biases[1:]
    return attributes
