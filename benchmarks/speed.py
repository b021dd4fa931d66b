"""Time skbm beside BernoulliRBM on the same work, and every method of every model."""

import time

import numpy as np
from common import arguments, header, row, timed
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.neural_network import BernoulliRBM

from skbm import BoltzmannMachine, RestrictedBoltzmannMachine, SigmoidBeliefNetwork

REPEATS = 7


def best_times(*functions, repeats=REPEATS):
    """Run the functions in turn, several times over, and return each one's best time."""
    times = []
    for _ in range(repeats):
        for function in functions:
            # Let the last function's BLAS threads stop spinning.
            time.sleep(0.1)
            times.append(timed(function)[1])
    return np.reshape(times, (repeats, -1)).min(axis=0)


def products(n_visible, n_hidden, batch, n_updates):
    """The five matrix products of a PCD-1 update, and nothing else."""
    shapes = [(2 * batch, n_visible), (2 * batch, n_hidden), (n_visible, n_hidden)]
    v, h, weights = (np.ones(shape, np.float32) for shape in shapes)
    for _ in range(n_updates):
        v @ weights, h[:batch] @ weights.T, v.T @ h


def fit_line(name, X, n_hidden, batch, n_iter):
    shared = {"batch_size": batch, "n_iter": n_iter, "random_state": 0}
    ours = RestrictedBoltzmannMachine(
        n_hidden, n_chains=batch, n_gibbs_steps=1, early_stopping=False, **shared
    )
    peer = BernoulliRBM(n_hidden, learning_rate=0.01, **shared)
    times = best_times(
        lambda: peer.fit(X),
        lambda: ours.fit(X),
        lambda: products(X.shape[1], n_hidden, batch, n_iter * len(X) // batch),
    )
    size = f"{X.shape[1]} x {n_hidden}, batch {batch}, {len(X):,} rows x {n_iter}"
    row(
        size,
        name,
        f"{times[0]:.3f}",
        f"{times[1]:.3f}",
        f"{times[0] / times[1]:.2f}x",
        f"{times[2]:.3f}",
    )


def fit(mnist):
    header("Work", "Data", "BernoulliRBM, s", "skbm", "Speed-up", "Products alone")
    digits = (load_digits().data / 16).astype(np.float32)
    for X, *sizes in [
        (digits, 100, 10, 10),
        (mnist[:5000], 256, 10, 1),
        (mnist[:10_000], 500, 100, 1),
        (mnist[:10_000], 2000, 500, 1),
    ]:
        fit_line("binary", (X > 0.5).astype(np.float32), *sizes)
        fit_line("grey", X, *sizes)


def transform(mnist):
    header("Rows", "BernoulliRBM, ms", "skbm, ms")
    X = (mnist > 0.5).astype(np.float32)
    ours = RestrictedBoltzmannMachine(500, n_iter=1).fit(X[:1000])
    peer = BernoulliRBM(500, n_iter=1).fit(X[:1000])
    for name, rows in [("1", X[:1]), ("60,000", X), ("60,000, sparse", sparse.csr_array(X))]:
        times = best_times(*(lambda m=m, rows=rows: m.transform(rows) for m in (peer, ours)))
        row(name, f"{1e3 * times[0]:.2f}", f"{1e3 * times[1]:.2f} ({times[0] / times[1]:.1f}x)")


def methods(mnist):
    X = (mnist[:10_000] > 0.5).astype(np.float32)
    holed = np.where(np.random.default_rng(0).random(X[:100].shape) < 0.2, np.nan, X[:100])
    settings = {"n_iter": 1, "early_stopping": False, "random_state": 0}
    models = [
        RestrictedBoltzmannMachine(500, **settings),
        BoltzmannMachine(500, **settings),
        SigmoidBeliefNetwork(200, **settings),
    ]
    header("Seconds, 784 columns", "RBM 500", "BM 500", "SBN 200")
    for name, call in {
        "`fit`, 10,000 rows, one epoch": lambda model: model.fit(X),
        "`transform`, 10,000 rows": lambda model: model.transform(X),
        "`score_samples`, first call, 1 row": lambda model: model.score_samples(X[:1]),
        "`score_samples`, 1,000 rows": lambda model: model.score_samples(X[:1000]),
        "`impute`, 100 rows, 20% missing": lambda model: model.impute(holed),
        "`sample`, 100 rows": lambda model: model.sample(100),
        "`partial_fit`, 100 rows": lambda model: model.partial_fit(X[:100]),
    }.items():
        row(name, *(f"{timed(call, model)[1]:.3f}" for model in models))


if __name__ == "__main__":
    PARTS = {"fit": fit, "transform": transform, "methods": methods}
    args = arguments(__doc__, PARTS)
    pixels = np.load(args.data / "mnist.npz")["train"].reshape(-1, 784) / np.float32(255)
    for part in args.parts:
        PARTS[part](pixels)
