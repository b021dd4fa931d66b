"""Test log-likelihood on twelve binary tables, with every parameter at its default."""

import numpy as np
from common import arguments, as_skbm, cpu_timed, header, likelihood, load_bits, row
from sklearn.neural_network import BernoulliRBM

from skbm import BoltzmannMachine, RestrictedBoltzmannMachine, SigmoidBeliefNetwork

SETS = [
    *("nltcs", "plants", "baudio", "jester", "accidents", "book"),
    *("adult", "connect4", "dna", "mushrooms", "nips", "ocr_letters"),
]
N_STEPS, N_DRAWS = 2000, 300
#: Sampled scores cost milliseconds a row, so larger test sets are thinned evenly.
MOST_SAMPLED_ROWS = 2000


def thinned(model, X):
    closed_form = isinstance(model, RestrictedBoltzmannMachine) or (
        getattr(model, "lateral", None) == "visible"
    )
    return X if closed_form else X[:: -(-len(X) // MOST_SAMPLED_ROWS)]


def independent(train, test):
    p = (train.sum(axis=0) + 0.5) / (len(train) + 1)
    return (test @ np.log(p) + (1 - test) @ np.log(1 - p)).mean()


if __name__ == "__main__":
    args = arguments(__doc__, SETS)
    header("Set", "Independent", "`BernoulliRBM()`", "RBM", "BM", "SBN", "Fit, CPU seconds")
    for name in args.parts:
        train, _, test = load_bits(args.data / "density" / f"{name}.npz")
        peer = as_skbm(BernoulliRBM(random_state=0).fit(train.astype(np.float32)))
        cells, seconds = (
            [f"{independent(train, test):.2f}", f"{likelihood(peer, test, 500)[0]:.2f}"],
            [],
        )
        for model_class in (RestrictedBoltzmannMachine, BoltzmannMachine, SigmoidBeliefNetwork):
            model, duration = cpu_timed(model_class(random_state=0).fit, train)
            cells.append(likelihood(model, thinned(model, test), N_STEPS, N_DRAWS)[1])
            seconds.append(f"{duration:.0f}")
        row(name, *cells, ", ".join(seconds))
