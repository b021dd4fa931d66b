"""Test log-likelihood on binarised MNIST, with settings chosen on its validation split."""

import numpy as np
from common import arguments, as_skbm, cpu_timed, drawn_afresh, header, likelihood, load_bits, row
from sklearn.neural_network import BernoulliRBM

from skbm import BoltzmannMachine, RestrictedBoltzmannMachine, SigmoidBeliefNetwork

FIXED = {"early_stopping": False, "random_state": 0}
LONG = {"n_gibbs_steps": 3, "weight_decay": 1e-4, **FIXED}
#: Each model, and the annealing steps that score it.
RUNS = {
    "peer": (BernoulliRBM(500, batch_size=100, learning_rate=0.05, random_state=0), 3000),
    "rbm-quick": (
        RestrictedBoltzmannMachine(500, n_iter=1, n_gibbs_steps=1, optimizer="whitened", **FIXED),
        3000,
    ),
    "rbm-long": (RestrictedBoltzmannMachine(500, n_iter=90, l1_penalty=3e-5, **LONG), 15_000),
    "rbm-afresh": (
        RestrictedBoltzmannMachine(
            500, n_iter=10, n_gibbs_steps=3, weight_decay=3e-5, l1_penalty=2e-5, **FIXED
        ),
        40_000,
    ),
    "rbm-5-epochs": (RestrictedBoltzmannMachine(500, n_iter=5, **LONG), 3000),
    "bm-5-epochs": (BoltzmannMachine(500, n_iter=5, n_mean_field_iter=5, **LONG), 3000),
    "rbm-16": (
        RestrictedBoltzmannMachine(16, n_iter=60, n_gibbs_steps=3, weight_decay=0, **FIXED),
        None,
    ),
    "sbn-200": (SigmoidBeliefNetwork(200, n_iter=25, **FIXED), None),
    "sbn-deep": (
        SigmoidBeliefNetwork((200, 200, 200), n_importance_samples=15, n_iter=60, **FIXED),
        None,
    ),
}
#: The BM's sampled score is slow, so it and its RBM share every tenth test row.
THINNED = ("rbm-5-epochs", "bm-5-epochs")

if __name__ == "__main__":
    args = arguments(__doc__, RUNS)
    train, valid, test = load_bits(args.data / "density" / "mnist_sampled.npz")
    header("Run", "Epochs", "Fit, CPU seconds", "Test log-likelihood (by reverse AIS)")
    for name in args.parts:
        model, n_steps = RUNS[name]
        # Like the published models that it is set against, the long run sees all 60,000 rows.
        rows = np.vstack([train, valid]) if name == "rbm-long" else train
        rows = drawn_afresh(args.data) if name == "rbm-afresh" else rows.astype(np.float32)
        _, seconds = cpu_timed(model.fit, rows)
        scored = as_skbm(model) if name == "peer" else model
        result = likelihood(scored, test[:: 10 if name in THINNED else 1], n_steps, n_draws=1000)[1]
        row(name, getattr(model, "n_iter_", model.n_iter), f"{seconds:.1f}", result)
