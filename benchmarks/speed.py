"""Time skbm beside its peers on the same work, and beside its own matrix products."""

from functools import partial

import numpy as np
import pandas as pd
import peer_rbms
import peers
from common import arguments, header, load_pixels, row
from scipy import sparse
from sklearn.datasets import load_digits
from timing import FIXED, best_times, compare, compare_header, products, products_of

import skbm

FITS = {"sklearn": peers.fit_sklearn, "rbms": peer_rbms.fit, "learnergy": peers.fit_learnergy}


def fit(bits, _):
    compare_header("Visible x hidden, batch, rows seen")
    digits, rng = (load_digits().data > 7).astype(np.float32), np.random.default_rng(0)
    for X, n_hidden, batch, n_iter in [
        (digits, 100, 10, 10),
        (bits[:5000], 256, 10, 1),
        ((rng.random((8000, 300)) < 0.2).astype(np.float32), 150, 32, 3),
        (bits[:10_000], 500, 64, 1),
        (bits[:10_000], 500, 100, 3),
        ((rng.random((6400, 2000)) < 0.1).astype(np.float32), 200, 128, 3),
        (bits[:20_000], 2000, 500, 1),
    ]:
        model = skbm.RestrictedBoltzmannMachine(n_hidden, batch_size=batch, n_iter=n_iter, **FIXED)
        width, count = X.shape[1], n_iter * len(X) // batch
        shapes = [
            (2 * batch, width, n_hidden),
            (batch, n_hidden, width),
            (width, 2 * batch, n_hidden),
        ]
        compare(
            f"{width} x {n_hidden}, {batch}, {n_iter * len(X):,}",
            partial(model.fit, X),
            products({(*shape, np.float32): count for shape in shapes}),
            repeats=3,
            **{name: partial(peer, X, n_hidden, batch, n_iter) for name, peer in FITS.items()},
        )


def transform(bits, _):
    compare_header("`transform`: visible x hidden, rows")
    rng = np.random.default_rng(0)
    narrow = (rng.random((1_000_000, 30)) < 0.3).astype(np.float32)
    thin = sparse.random_array((50_000, 5000), density=0.005, format="csr", rng=rng)
    for kind, X, n_hidden in [
        ("", bits[:1], 500),
        ("", bits[:1000], 500),
        ("", bits, 500),
        (", float64", bits[:20_000].astype(float), 500),
        (", frame", pd.DataFrame(bits), 500),
        (", sparse 13%", sparse.csr_array(bits), 500),
        (", sparse 0.5%", thin.astype(np.float32).ceil(), 256),
        ("", narrow, 64),
    ]:
        train = X[:500] if X.shape[0] > 1 else bits[:500]
        model = skbm.RestrictedBoltzmannMachine(n_hidden, n_iter=1, **FIXED).fit(train)
        n_calls, weights = max(1, 200 // X.shape[0]), np.ascontiguousarray(model.components_.T)
        bare = X if sparse.issparse(X) else np.asarray(X)
        ours, theirs, least = (
            lambda call=call, n_calls=n_calls: [call() for _ in range(n_calls)]
            for call in (
                partial(model.transform, X),
                partial(peers.as_sklearn(model).transform, X),
                partial(bare.__matmul__, weights),
            )
        )
        name = f"{X.shape[1]} x {n_hidden}, {X.shape[0]:,}{kind}"
        compare(name, ours, least, repeats=3, scale=n_calls, sklearn=theirs)


def chains(bits, _):
    compare_header("Visible x hidden, chains x steps")
    digits = (load_digits().data > 7).astype(np.float32)
    for X, n_hidden, n_chains, n_steps in [
        (digits, 100, 100, 1000),
        (bits, 500, 100, 500),
        (bits, 500, 1000, 200),
    ]:
        model = skbm.RestrictedBoltzmannMachine(n_hidden, n_iter=1, **FIXED).fit(X[:5000])
        peer, size = peer_rbms.like(model), f"{X.shape[1]} x {n_hidden}, {n_chains:,} x {n_steps:,}"
        shapes = [(n_chains, X.shape[1], n_hidden), (n_chains, n_hidden, X.shape[1])]
        bare = products({(*shape, np.float32): n_steps for shape in shapes})
        gibbs = partial(peer_rbms.gibbs, peer, X[:n_chains], n_steps)
        ours, jaxbm = (
            partial(model.gibbs, X[:n_chains], n_steps),
            peers.gibbs_jaxbm(model, X[:n_chains], n_steps),
        )
        compare(f"`gibbs`, {size}", ours, bare, 3, rbms=gibbs, jaxbm=jaxbm)
        effort = {
            "n_chains": n_chains,
            "n_steps": n_steps,
            "random_state": np.random.default_rng(0),
        }
        anneal = partial(peer_rbms.anneal, peer, n_chains, n_steps)
        compare(f"AIS, {size}", partial(model.log_partition, **effort), bare, 3, rbms=anneal)


def ising(*_):
    compare_header("`gibbs`: spins, couplings, chains x steps")
    rng, ring = np.random.default_rng(0), np.eye(32, k=1) + np.eye(32, k=-31)
    for kind, edges, n_chains, n_steps in [
        ("dense", np.ones((100, 100)), 100, 500),
        ("dense", np.ones((1000, 1000)), 100, 20),
        ("1% dense", rng.random((1000, 1000)) < 0.01, 100, 100),
        ("0.1% dense", rng.random((4000, 4000)) < 0.001, 100, 50),
        ("lattice", np.kron(ring, np.eye(32)) + np.kron(np.eye(32), ring), 200, 100),
    ]:
        couplings = np.triu((edges + edges.T if kind == "lattice" else edges), 1)
        couplings = couplings * rng.normal(size=edges.shape)
        couplings = (couplings + couplings.T) / np.sqrt(2 * (couplings**2).sum() / len(edges))
        X = rng.choice(np.float32([-1, 1]), (n_chains, len(edges)))
        model = skbm.BoltzmannMachine.from_parameters(
            None, np.zeros(len(edges)), None, couplings, visible_units="spin"
        )
        compare(
            f"{len(edges):,}, {kind}, {n_chains} x {n_steps}",
            partial(model.gibbs, X, n_steps),
            products({(n_chains, *edges.shape, np.float32): n_steps * (kind == "dense")}),
            3,
            dwave=peers.gibbs_dwave(couplings, X, n_steps),
        )


def models(bits, labels):
    X, y = bits[:10_000], labels[:10_000]
    kinds = {
        "RBM 500": skbm.RestrictedBoltzmannMachine(500),
        "BM 500": skbm.BoltzmannMachine(500),
        "SBN 200": skbm.SigmoidBeliefNetwork(200),
        "DBM 500-500": skbm.DeepBoltzmannMachine((500, 500), pretrain=False),
        "DBN 500-500": skbm.DeepBeliefNetwork((500, 500)),
        "RBMClassifier 500": skbm.RBMClassifier(500),
    }
    header("`fit`, one epoch of 10,000 x 784", "Seconds", "Products alone", "Ratio")
    for name, model in kinds.items():
        call = partial(model.set_params(n_iter=1, **FIXED).fit, X, y)
        mine, least = best_times(call, products_of(call), repeats=3)
        row(name, f"{mine:.2f}", f"{least:.2f}", f"{mine / least:.1f}")


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (fit, transform, chains, ising, models)}
    args = arguments(__doc__, PARTS)
    pixels, digit_labels = load_pixels(args.data, "train")
    for part in args.parts:
        PARTS[part]((pixels > 0.5).astype(np.float32), digit_labels)
