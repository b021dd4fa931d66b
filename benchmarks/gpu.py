"""Time skbm beside rbms on a CUDA device."""

import os

os.environ["SCIPY_ARRAY_API"] = "1"

from functools import partial

import numpy as np
import peer_rbms
import sklearn
import torch
from common import arguments, header, load_bits, row
from timing import FIXED, best_times, rounded

from skbm import RestrictedBoltzmannMachine


def compare(name, *functions):
    def finished(function):
        function()
        torch.cuda.synchronize()

    ours, theirs = 1e3 * best_times(*(partial(finished, each) for each in functions), repeats=3)
    row(name, rounded(ours), rounded(theirs), f"{theirs / ours:.2f}")


def fit(X):
    header("`fit`: hidden units, batch, epochs", "skbm, ms", "rbms, ms", "Speed-up")
    for n_hidden, batch, n_iter in [(256, 20, 1), (500, 100, 5), (2000, 500, 10), (8000, 2000, 20)]:
        model = RestrictedBoltzmannMachine(n_hidden, batch_size=batch, n_iter=n_iter, **FIXED)
        theirs = partial(peer_rbms.fit, X, n_hidden, batch, n_iter)
        compare(f"{n_hidden:,}, {batch:,}, {n_iter}", partial(model.fit, X), theirs)


def annealing(X):
    header("AIS: hidden units, chains x steps", "skbm, ms", "rbms, ms", "Speed-up")
    for n_hidden, n_chains, n_steps in [(500, 100, 2000), (500, 1000, 2000), (2000, 10_000, 500)]:
        model = RestrictedBoltzmannMachine(n_hidden, n_iter=1, **FIXED).fit(X[:5000])
        effort = {"n_chains": n_chains, "n_steps": n_steps}
        compare(
            f"{n_hidden:,}, {n_chains:,} x {n_steps:,}",
            partial(model.log_partition, **effort, random_state=np.random.default_rng(0)),
            partial(peer_rbms.anneal, peer_rbms.like(model), n_chains, n_steps),
        )


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (fit, annealing)}
    args = arguments(__doc__, PARTS)
    sklearn.set_config(array_api_dispatch=True)
    (bits,) = load_bits(args.data / "density" / "mnist_sampled.npz", ["train"])
    for part in args.parts:
        PARTS[part](torch.as_tensor(bits, dtype=torch.float32, device="cuda"))
