"""The fully visible machine on Supreme Court votes and on a protein family."""

import itertools

import numpy as np
from common import arguments, cpu_timed, header, load_bits, row
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from skbm import BoltzmannMachine


def scotus(folder):
    X = 2.0 * load_bits(folder / "scotus.npz", ["train"])[0] - 1
    model, seconds = cpu_timed(BoltzmannMachine(0).fit, X)
    states = np.array(list(itertools.product([-1.0, 1.0], repeat=X.shape[1])))
    mass = np.exp(model.score_samples(states))
    errors = mass @ states - X.mean(axis=0), (states.T * mass) @ states - X.T @ X / len(X)
    header("Votes", "Largest error in a mean", "In a pair moment", "CPU seconds")
    row("`BoltzmannMachine(0)`", *(f"{abs(error).max():.1e}" for error in errors), f"{seconds:.2f}")


def regression_strengths(X, n_states):
    """One multinomial regression a site; norms in the zero-sum gauge, product-corrected."""
    n_sites = X.shape[1]
    one_hot = sparse.csr_array(np.eye(n_states)[X].reshape(len(X), -1))
    blocks = np.zeros((n_sites, n_states, n_sites * n_states))
    for site in range(n_sites):
        others = np.flatnonzero(np.arange(n_sites * n_states) // n_states != site)
        fitted = LogisticRegression().fit(one_hot[:, others], X[:, site])
        blocks[site][np.ix_(fitted.classes_[-len(fitted.coef_) :], others)] = fitted.coef_
    blocks = blocks.reshape(n_sites, n_states, n_sites, n_states)
    blocks = (blocks + blocks.transpose(2, 3, 0, 1)) / 2
    for axis in (1, 3):
        blocks -= blocks.mean(axis=axis, keepdims=True)
    norms = np.sqrt((blocks**2).sum(axis=(1, 3)))
    return norms, norms - np.outer(norms.mean(axis=0), norms.mean(axis=0)) / norms.mean()


def our_strengths(X, _):
    model = BoltzmannMachine(0, visible_units="categorical", random_state=0).fit(X)
    return model.coupling_strengths(), model.coupling_strengths(corrected=True)


def protein(folder):
    archive = np.load(folder / "pf00014.npz")
    X, pairs = archive["train"], np.triu_indices(archive["train"].shape[1], 5)
    contact = archive["distance"][pairs] < 8
    header("Protein contacts", "True among the top 53", "Product-corrected", "CPU seconds")
    for name, method in (
        ("`LogisticRegression` a site", regression_strengths),
        ("`BoltzmannMachine(0)`", our_strengths),
    ):
        strengths, seconds = cpu_timed(method, X, int(X.max()) + 1)
        shares = [contact[np.argsort(-matrix[pairs])[: X.shape[1]]].mean() for matrix in strengths]
        row(name, *(f"{share:.1%}" for share in shares), f"{seconds:.1f}")


if __name__ == "__main__":
    PARTS = {"scotus": scotus, "protein": protein}
    args = arguments(__doc__, PARTS)
    for part in args.parts:
        PARTS[part](args.data)
