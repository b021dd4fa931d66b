"""Data loading, likelihood reports and table printing for the benchmarks."""

import argparse
import time
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skbm import RestrictedBoltzmannMachine


def arguments(description, choices, data=True):
    """Parse a data folder and the names of the parts to run."""
    parser = argparse.ArgumentParser(description=description)
    if data:
        parser.add_argument("data", type=Path, help="folder laid out as in doc/benchmarks.md")
    parser.add_argument("parts", nargs="*", metavar="part", help=f"any of: {', '.join(choices)}")
    parsed = parser.parse_args()
    for part in set(parsed.parts) - set(choices):
        parser.error(f"unknown part {part!r}")
    parsed.parts = parsed.parts or list(choices)
    # The tables print error bars themselves, and the classifier keeps its default limit.
    warnings.simplefilter("ignore", ConvergenceWarning)
    return parsed


def load_bits(path, splits=("train", "valid", "test")):
    with np.load(path) as archive:
        width = int(archive["n_features"])
        return [np.unpackbits(archive[split], axis=1, count=width) for split in splits]


def load_pixels(folder, split):
    """Return MNIST's grey levels, from 0 to 1, and its labels."""
    with np.load(folder / "mnist.npz") as archive:
        return archive[split].reshape(-1, 784) / np.float32(255), archive[f"y_{split}"]


def drawn_afresh(folder, n_draws=30):
    """Return so many copies of MNIST's training images, each with its own draw of every pixel."""
    grey, rng = load_pixels(folder, "train")[0], np.random.default_rng(0)
    bits = np.empty((n_draws, *grey.shape), bool)
    for copy in bits:
        np.less(rng.random(grey.shape, np.float32), grey, copy)
    return bits.reshape(-1, grey.shape[1])


def timed(function, *args, **kwargs):
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - start


def cpu_timed(function, *args, **kwargs):
    """For long fits: with one BLAS thread, this is the time on an idle core."""
    start = time.process_time()
    result = function(*args, **kwargs)
    return result, time.process_time() - start


def as_skbm(peer):
    """Wrap a fitted BernoulliRBM, so that it can be scored."""
    return RestrictedBoltzmannMachine.from_parameters(
        peer.components_, peer.intercept_visible_, peer.intercept_hidden_, random_state=0
    )


def likelihood(model, X, n_steps, n_draws=None):
    """Return the mean log-likelihood, and a text with its error and its reverse bracket.

    The error joins the spread over rows and that of log Z. Annealing runs afresh, for
    `n_steps` steps, from a seed that training never saw.
    """
    if not hasattr(model, "log_partition"):
        scores = model.score_samples(X, n_draws=n_draws)
        return scores.mean(), f"{scores.mean():.2f} ± {scores.std() / len(X) ** 0.5:.2f}"
    # Scores without their log Z, which is estimated below with more care than by default.
    with mock.patch.object(model, "_log_normalizer", lambda: 0.0):
        scores = model.score_samples(X, n_draws=n_draws)
    forward = model.log_partition(n_chains=128, n_steps=n_steps, random_state=1)
    mean, error = (
        scores.mean() - forward.value,
        np.hypot(scores.std() / len(X) ** 0.5, forward.stderr),
    )
    if forward.exact:
        return mean, f"{mean:.2f} ± {error:.2f} (exact)"
    reverse = model.log_partition(
        method="reverse-ais", n_chains=64, n_steps=n_steps, random_state=1
    )
    return mean, f"{mean:.2f} ± {error:.2f} ({scores.mean() - reverse.value:.2f})"


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
