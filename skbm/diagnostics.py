"""Checks of a fitted model that a likelihood does not make."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min

from skbm._data.encoding import Encoded
from skbm._estimators.completing import Completing
from skbm._estimators.parameters import Data, Seed, integer
from skbm._estimators.undirected import Undirected
from skbm._model.sweep import sweep
from skbm._ops import Array, Noise

__all__ = ["Memorisation", "Mixing", "Moments", "chain_mixing", "compare_moments", "memorisation"]

_N_DIRECTIONS = 10


class Mixing(NamedTuple):
    """How fast plain Gibbs chains forget where they began.

    Attributes
    ----------
    autocorrelation : ndarray of shape (n_steps // 2,)
        At each lag, along the slowest of the data's ten leading principal axes.
    autocorrelation_time : float
        Sweeps for one effectively new sample. Near `n_steps` it is only a lower bound.
    r_hat : float
        Largest ratio of total to within-chain deviation. Above about 1.1, the chains
        have not mixed.
    """

    autocorrelation: Array
    autocorrelation_time: float
    r_hat: float


class Moments(NamedTuple):
    """Moments of the data and of samples, in the columns' own units.

    A categorical column has an entry for each level, which is 0 or 1 in a row. A column that
    had no values in `fit` has none, and any other has one.

    Attributes
    ----------
    data_mean, sample_mean : ndarray of shape (n_entries,)
        Means.
    data_covariance, sample_covariance : ndarray of shape (n_entries, n_entries)
        Covariances.
    mean_error : float
        Root mean square difference of the means, in standard deviations of the data.
    covariance_error : float
        The same for covariances. Both are about ``1 / sqrt(rows)`` for a perfect model.
    """

    data_mean: Array
    sample_mean: Array
    data_covariance: Array
    sample_covariance: Array
    mean_error: float
    covariance_error: float


class Memorisation(NamedTuple):
    """Whether samples lie nearer to the training rows than new data does.

    Attributes
    ----------
    sample_distances, held_out_distances : ndarray
        Distance from each sample, and each held-out row, to its nearest training row.
    closer_share : float
        The chance that a sample is nearer than a held-out row, ties counting half. About
        0.5 or less is healthy, and near 1 means that the model copies.
    copied_share : float
        Share of samples that equal a training row.
    """

    sample_distances: Array
    held_out_distances: Array
    closer_share: float
    copied_share: float


def chain_mixing(
    estimator: Undirected,
    X: Data,
    *,
    n_steps: int = 200,
    n_chains: int = 64,
    random_state: Seed = None,
) -> Mixing:
    """Run Gibbs chains from rows of `X` and measure how well they mix.

    Slow mixing is the usual reason for a poor fit by "pcd" or "cd", and for an uncertain
    log Z. Try more `n_gibbs_steps`, a lower rate, or ``algorithm="pt"``.

    Parameters
    ----------
    estimator : RestrictedBoltzmannMachine or BoltzmannMachine
        A fitted model.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        Rows like the training data.
    n_steps : int, default=200
        Sweeps to measure over.
    n_chains : int, default=64
        Number of chains.
    random_state : int, RandomState or Generator, default=None
        Seeds the chains. If None, the estimator's `random_state` does.

    Returns
    -------
    mixing : Mixing
        A named tuple.
    """
    if not isinstance(estimator, Undirected):
        raise TypeError("chain_mixing needs an undirected model; directed ones use no chains.")
    integer(4).check("n_steps", n_steps)
    integer(2).check("n_chains", n_chains)
    data = _unit_values(estimator, X)
    rng, machine = Noise(estimator._draw_seed(random_state)), estimator._inference()
    some = data[rng.generator.integers(len(data), size=1000)]
    axes = np.linalg.svd(_centred(some), full_matrices=False)[2][:_N_DIRECTIONS].T
    states = machine.gibbs(data[rng.generator.integers(len(data), size=n_chains)], 10, rng)
    trace = np.empty((n_steps, n_chains, axes.shape[1]))
    for step in range(n_steps):
        sweep(machine.network, states, machine.network.free(), rng)
        trace[step] = states[0] @ axes
    trace -= trace.mean(axis=(0, 1))
    variance = (trace**2).mean(axis=(0, 1)) + 1e-12
    lags = range(n_steps // 2)
    products = [(trace[lag:] * trace[: n_steps - lag]).mean(axis=(0, 1)) for lag in lags]
    correlations = np.array(products) / variance
    # Past the first dip below zero there is only noise to add.
    times = 2 * (correlations * (correlations > 0).cumprod(axis=0)).sum(axis=0) - 1
    r_hat = np.sqrt(variance / (trace.var(axis=0, ddof=1).mean(axis=0) + 1e-12)).max()
    return Mixing(correlations[:, times.argmax()], float(times.max()), float(r_hat))


def compare_moments(
    estimator: Completing, X: Data, *, n_samples: int = 1000, random_state: Seed = None
) -> Moments:
    """Compare the means and covariances of fresh samples with those of `X`.

    Parameters
    ----------
    estimator : skbm estimator
        A fitted model.
    X : array-like, sparse matrix or data frame of shape (n_rows, n_features)
        Rows like the training data. Missing cells are left out.
    n_samples : int, default=1000
        Number of samples to draw.
    random_state : int, RandomState or Generator, default=None
        Seeds the samples. If None, the estimator's `random_state` does.

    Returns
    -------
    moments : Moments
        A named tuple.
    """
    samples = estimator.sample(n_samples, random_state=random_state)
    data, drawn = (_column_values(estimator, rows) for rows in (X, samples))
    means, covariances = [], []
    for values in (data, drawn):
        present, centred = (~np.isnan(values)).astype(float), _centred(values)
        means.append(np.nansum(values, axis=0) / present.sum(axis=0).clip(1))
        covariances.append(centred.T @ centred / (present.T @ present).clip(1))
    deviation = np.sqrt(covariances[0].diagonal())
    inverse = 1 / np.where(_varies(data), deviation, np.inf)
    mean_error = np.sqrt(np.mean(((means[0] - means[1]) * inverse) ** 2))
    error = np.sqrt(np.mean(((covariances[0] - covariances[1]) * np.outer(inverse, inverse)) ** 2))
    return Moments(
        means[0], means[1], covariances[0], covariances[1], float(mean_error), float(error)
    )


def memorisation(
    estimator: Completing,
    X_train: Data,
    X_held_out: Data,
    *,
    n_samples: int = 500,
    random_state: Seed = None,
) -> Memorisation:
    """Check whether fresh samples are near copies of training rows.

    Passing this check is no guarantee of privacy.

    Parameters
    ----------
    estimator : skbm estimator
        A fitted model.
    X_train : array-like, sparse matrix or data frame of shape (n_rows, n_features)
        The rows that it was fitted on.
    X_held_out : array-like, sparse matrix or data frame of shape (n_other_rows, n_features)
        Rows that it never saw, which show how near is normal.
    n_samples : int, default=500
        Number of samples to draw.
    random_state : int, RandomState or Generator, default=None
        Seeds the samples. If None, the estimator's `random_state` does.

    Returns
    -------
    memorisation : Memorisation
        A named tuple.
    """
    samples = estimator.sample(n_samples, random_state=random_state)
    train, *others = (_column_values(estimator, rows) for rows in (X_train, samples, X_held_out))
    mean = np.nan_to_num(np.nanmean(train, axis=0))
    # Two deviations of a number count as much as flipping a binary column.
    encoding = estimator._encoding
    entries = encoding.entries
    kinds = estimator.visible_units_[encoding.column_of[entries]]
    is_number = ((kinds == "ordered") | (kinds == "gaussian")) & _varies(train)
    flips = (encoding.scale * encoding.units.span)[entries]
    scale = np.where(is_number, 2 * _centred(train).std(axis=0), flips)
    train, *others = (np.nan_to_num(values - mean) / scale for values in (train, *others))
    sampled, held_out = (pairwise_distances_argmin_min(rows, train)[1].round(5) for rows in others)
    ordered = np.sort(held_out)
    ranks = ordered.searchsorted(sampled, "left") + ordered.searchsorted(sampled, "right")
    closer_share = 1 - ranks.mean() / (2 * len(held_out))
    return Memorisation(sampled, held_out, float(closer_share), float((sampled == 0).mean()))


def _unit_values(estimator: Undirected, X: Data) -> Array:
    return estimator._blocks(X).collect(lambda block: block.values, shape=estimator._variance.shape)


def _column_values(estimator: Completing, X: Data) -> Array:
    """Return numbers as they are, not by their bins, and categories as one-hot."""
    blocks, encoding = estimator._blocks(X), estimator._encoding
    entries = encoding.entries

    def values(block: Encoded) -> Array:
        cells = block.cells[:, encoding.column_of[entries]]
        return np.where(encoding.is_category[entries], block.values[:, entries], cells)

    return blocks.collect(values, shape=entries.shape)


def _varies(values: Array) -> Array:
    return np.fmax.reduce(values) > np.fmin.reduce(values)


def _centred(values: Array) -> Array:
    """Subtract each column's mean, and put 0 in the missing cells."""
    counts = np.count_nonzero(~np.isnan(values), axis=0).clip(1)
    return np.nan_to_num(values - np.nansum(values, axis=0) / counts)
