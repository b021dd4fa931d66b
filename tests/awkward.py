"""Seeded tables of the kinds that friendly test data leaves out. Each is (train, test)."""

import numpy as np


def _split(X, n_test=300):
    return X[n_test:].astype(float), X[:n_test].astype(float)


def separated(shares, n_columns, n_rows, seed, noise=0.03):
    """Noisy copies of a few random prototypes; the prototypes; each row's prototype."""
    rng = np.random.default_rng(seed)
    centres, modes = (
        rng.integers(0, 2, (len(shares), n_columns)),
        rng.choice(len(shares), n_rows, p=shares),
    )
    return centres[modes] ^ (rng.random((n_rows, n_columns)) < noise), centres, modes


def clustered():
    return _split(separated([0.55, 0.25, 0.12, 0.08], 48, 900, 0, noise=0.05)[0])


def bursty():
    rng = np.random.default_rng(1)
    drive = rng.lognormal(0, 1.2, (2300, 1)) * rng.uniform(0.3, 1.7, 60)
    return _split(rng.random(drive.shape) < 1 - np.exp(-0.015 * drive))


def rare_and_constant():
    rng = np.random.default_rng(2)
    X = 1.5 * rng.normal(size=(900, 1)) + rng.normal(size=(900, 20)) > np.linspace(0, 5, 20)
    return _split(np.c_[X, np.zeros(900), np.ones(900)])


def wide():
    rng = np.random.default_rng(3)
    field = rng.normal(size=(420, 3)) @ rng.normal(size=(3, 200))
    return _split(field + rng.logistic(size=field.shape) > 0.5)


def mostly_missing():
    train, test = _split(separated([0.6, 0.3, 0.1], 30, 1100, 4, noise=0.08)[0])
    return np.where(np.random.default_rng(4).random(train.shape) < 0.5, np.nan, train), test


def skewed():
    """Amounts, counts, a rating and a share, in two groups, with some cells missing."""
    rng, n = np.random.default_rng(5), 1100
    trait = rng.normal(size=n) + 3 * (rng.random(n) < 0.25)
    noisy = trait[:, None] + 0.6 * rng.normal(size=(n, 5))
    columns = [
        np.exp(noisy[:, 0]).round(2),
        np.where(noisy[:, 1] > 1, noisy[:, 1] ** 2, 0),
        rng.poisson(np.exp(noisy[:, 2] / 2)),
        (noisy[:, 3] + 2.5).round().clip(1, 5),
        1 / (1 + np.exp(-noisy[:, 4])),
        trait > 1.5,
    ]
    train, test = _split(np.column_stack(columns))
    return np.where(rng.random(train.shape) < 0.1, np.nan, train), test


TABLES = {
    table.__name__: table
    for table in (clustered, bursty, rare_and_constant, wide, mostly_missing, skewed)
}
