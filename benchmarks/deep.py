"""Test log-likelihood of the deep models on binarised MNIST, with and without the upper layer."""

import numpy as np
from common import arguments, cpu_timed, drawn_afresh, header, likelihood, load_bits, row

from skbm import (
    DeepBeliefNetwork,
    DeepBoltzmannMachine,
    RestrictedBoltzmannMachine,
    SigmoidBeliefNetwork,
)

SHARED = {
    "n_gibbs_steps": 3,
    "weight_decay": 1e-4,
    "l1_penalty": 2e-5,
    "early_stopping": False,
    "random_state": 0,
}
RUNS = {
    "dbm": DeepBoltzmannMachine((500, 1000), n_iter=60, **SHARED),
    "dbm-afresh": DeepBoltzmannMachine((500, 1000), n_iter=1, **SHARED | {"weight_decay": 3e-5}),
    "dbn": DeepBeliefNetwork((500, 1000), n_iter=50, **SHARED),
}
N_STEPS = 20_000
N_DRAWS = {"dbm": 2, "dbm-afresh": 2, "dbn": 500}


def without_upper_layer(model, rows):
    """Cut the top couplings, and leave their average effect behind."""
    first, second = model.coefs_
    visible, hidden, _ = model.intercepts_
    if isinstance(model, DeepBoltzmannMachine):
        hidden = hidden + second @ model.transform(rows).mean(axis=0)
        return RestrictedBoltzmannMachine.from_parameters(first.T, visible, hidden, random_state=0)
    rates = model.set_params(output_layers="all").transform(rows)[:, : len(hidden)].mean(axis=0)
    return SigmoidBeliefNetwork.from_parameters(
        [first],
        [visible, np.log(rates / (1 - rates))],
        recognition_coefs=model.recognition_coefs_,
        recognition_intercepts=model.recognition_intercepts_,
        random_state=0,
    )


def report(name, model, seconds, train, test):
    whole = likelihood(model, test, N_STEPS, N_DRAWS[name])[1]
    cut = without_upper_layer(model, train[::10])
    rows = test[:: 10 if name == "dbn" else 1]
    row(name, f"{seconds:.0f}", whole, likelihood(cut, rows, N_STEPS // 4, N_DRAWS[name])[1])


if __name__ == "__main__":
    args = arguments(__doc__, RUNS)
    *parts, test = load_bits(args.data / "density" / "mnist_sampled.npz")
    # Like the published models that they are set against, these see all 60,000 rows.
    train = np.vstack(parts).astype(np.float32)
    header("Model", "Fit, CPU seconds", "Test (by reverse AIS)", "Without the upper layer")
    for name in args.parts:
        rows = drawn_afresh(args.data) if name == "dbm-afresh" else train
        report(name, *cpu_timed(RUNS[name].fit, rows), train, test)
