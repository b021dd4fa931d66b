"""Flat rows as images: their patches, and pooling over places."""

from itertools import pairwise
from math import isqrt, prod
from numbers import Integral
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from skbm import _ops as ops
from skbm._ops import Array, Shape


def image_shape_of(asked: Any, n_columns: int) -> Shape:
    """Return the height, width and channels that `image_shape` means for rows of this length."""
    if asked is None or (isinstance(asked, str) and asked == "auto"):
        squares = [(isqrt(n_columns // channels),) * 2 + (channels,) for channels in (1, 3)]
        return next((shape for shape in squares if prod(shape) == n_columns), (1, n_columns, 1))
    is_shape = isinstance(asked, tuple | list) and len(asked) in (2, 3)
    if not is_shape or not all(isinstance(size, Integral) for size in asked):
        raise ValueError(
            "image_shape must be (height, width), (height, width, channels) or 'auto'; "
            f"got {asked!r}."
        )
    try:
        return (*np.empty(n_columns, bool).reshape(asked).shape, 1)[:3]
    except ValueError:
        raise ValueError(
            f"image_shape {asked!r} does not fit rows of {n_columns} values."
        ) from None


def windows(images: Array, size: Shape) -> Array:
    """Return a view of every patch, as (images, down, across, height, width, channels)."""
    return np.moveaxis(sliding_window_view(images, size, (1, 2)), 3, -1)


def normalised(patches: Array, floor: float) -> Array:
    """Return flat patches with mean 0, divided by the root of their variance plus `floor`."""
    patches = patches - (ops.row_sum(patches) / patches.shape[1])[:, None]
    patches /= np.sqrt(ops.row_dot(patches, patches) / patches.shape[1] + floor)[:, None]
    return patches


def pooled(maps: Array, grid: Shape) -> Array:
    """Return the maxima of (images, down, across, units) in regions that overlap by half."""
    for axis, size in enumerate(grid, start=1):
        if size < maps.shape[axis]:
            edges = np.linspace(0, maps.shape[axis], size + 2).round().astype(int)
            lines = maps.swapaxes(0, axis)
            bands = np.stack([lines[start:stop].max(axis=0) for start, stop in pairwise(edges)])
            maps = np.maximum(bands[:-1], bands[1:]).swapaxes(0, axis)
    return maps
