"""Bridges between the reference models and skbm, and shared data."""

import itertools

import numpy as np
import pandas as pd
import reference
from scipy import stats

from skbm import (
    BoltzmannMachine,
    DeepBeliefClassifier,
    DeepBeliefNetwork,
    DeepBoltzmannMachine,
    RBMClassifier,
    RestrictedBoltzmannMachine,
    SigmoidBeliefNetwork,
)

ESTIMATORS = [RestrictedBoltzmannMachine, BoltzmannMachine, SigmoidBeliefNetwork]
DEEP = [DeepBoltzmannMachine, DeepBeliefNetwork]
CLASSIFIERS = [RBMClassifier, DeepBeliefClassifier]
UNDIRECTED = ["rbm", "bm", "ising"]
DIRECTED = ["sbn", "deep sbn", "autoregressive sbn", "visible sbn"]


def tiny(layout, column_set, seed=0, **params):
    """Return a reference model and the estimator with the same parameters."""
    columns = reference.COLUMN_SETS[column_set]
    if layout in UNDIRECTED:
        truth = reference.Machine.random(
            columns, 0 if layout == "ising" else 3, layout != "rbm", seed
        )
    else:
        sizes = {"deep sbn": [3, 2], "visible sbn": []}.get(layout, [3])
        truth = reference.BeliefNet.random(columns, sizes, layout in DIRECTED[2:], seed)
    return truth, estimator_of(truth, **params)


def estimator_of(truth, **params):
    params = {"random_state": 0, **reference.column_arguments(truth.columns), **params}
    if isinstance(truth, reference.Stack):
        model_class = params.pop("model_class", DEEP[truth.directed])
        return model_class.from_parameters(truth.coefs, truth.intercepts, **params)
    if isinstance(truth, reference.BeliefNet):
        return SigmoidBeliefNetwork.from_parameters(
            truth.coefs, truth.intercepts, autoregressive_coef=truth.A, **params
        )
    if truth.n_hidden and not truth.L.any() and not truth.J.any():
        return RestrictedBoltzmannMachine.from_parameters(truth.W.T, truth.a, truth.b, **params)
    return BoltzmannMachine.from_parameters(truth.W.T, truth.a, truth.b, truth.L, truth.J, **params)


def assert_drawn_from(samples, rows, mass, columns):
    """Chi-square test of the joint frequencies, with Gaussian cells in three bins."""
    gaussian = np.array([column == "gaussian" for column in columns])

    def cells(table):
        # The edges lie midway between grid points.
        return list(map(tuple, np.where(gaussian, np.digitize(table, [-0.75, 0.75]), table)))

    expected = {}
    for cell, weight in zip(cells(rows), mass / mass.sum(), strict=True):
        expected[cell] = expected.get(cell, 0) + weight * len(samples)
    drawn = cells(np.asarray(samples))
    assert set(drawn) <= set(expected)
    counts = np.array([drawn.count(cell) for cell in expected])
    means = np.array(list(expected.values()))
    statistic = ((counts - means) ** 2 / means.clip(5)).sum()
    assert (
        statistic
        < stats.chi2.isf(1e-4, max(1, len(means) - 1)) + 5e-4 * len(samples) * gaussian.any()
    )


def quick(estimator_class, n_components=8, **params):
    """An estimator that fits in a moment."""
    defaults = {"n_iter": 20, "n_gibbs_steps": 1, "random_state": 0}
    return estimator_class(n_components, **defaults | params)


def clustered_bits(n_rows=600, n_columns=12, noise=0.08, seed=0):
    """Noisy copies of four prototypes, and the prototype of each row."""
    prototypes = np.random.default_rng(0).random((4, n_columns)) < 0.5
    rng = np.random.default_rng(seed)
    labels = rng.integers(4, size=n_rows)
    return (prototypes[labels] ^ (rng.random((n_rows, n_columns)) < noise)).astype(float), labels


def clustered_numbers(n_rows=600, n_columns=5, seed=0):
    centres = np.random.default_rng(0).normal(0, 2, (3, n_columns))
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=n_rows)
    return centres[labels] + rng.normal(0, 0.7, (n_rows, n_columns)), labels


def independent_score(train, test):
    p = (train.sum(axis=0) + 0.5) / (len(train) + 1)
    return (test @ np.log(p) + (1 - test) @ np.log(1 - p)).mean()


def bars_and_stripes(side=3):
    bars = np.array([np.tile(bits, (side, 1)) for bits in itertools.product([0, 1], repeat=side)])
    return np.unique(np.concatenate([bars, bars.transpose(0, 2, 1)]).reshape(-1, side**2), axis=0)


def parity(n_bits=4):
    bits = reference.all_bits(n_bits)
    return bits[bits.sum(axis=1) % 2 == 0]


def two_modes(n_visible=60, n_hidden=40, coupling=1.0):
    """All on or all off, with odds of 4 to 1 that a tilt of the visible biases sets."""
    weights = np.full((n_hidden, n_visible), coupling)
    tilt = np.log(4) / n_visible
    return RestrictedBoltzmannMachine.from_parameters(
        weights, tilt - weights.sum(axis=0) / 2, -weights.sum(axis=1) / 2, random_state=0
    )


def animals(n_rows=400, seed=0):
    rng = np.random.default_rng(seed)
    kind = rng.choice(3, n_rows, p=[0.5, 0.35, 0.15])
    return pd.DataFrame(
        {
            "species": np.array(["cat", "dog", "hen"])[kind],
            "mass": rng.normal(np.array([4, 20, 2])[kind], 1),
            "days": rng.poisson(np.array([300, 400, 50])[kind]),
            "barks": (kind == 1) ^ (rng.random(n_rows) < 0.03),
            "lays": np.where(kind == 2, "yes", "no"),
            "size": pd.Categorical.from_codes(np.array([0, 1, 0])[kind], ["small", "big"], True),
        }
    )


def with_holes(frame, share=0.15):
    frame = frame.astype({"days": "Int64", "barks": "boolean"})
    return frame.mask(np.random.default_rng(1).random(frame.shape) < share)
