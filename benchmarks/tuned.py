"""Test log-likelihood on the binary tables, for the candidate that validates best."""

from common import arguments, cpu_timed, header, likelihood, load_bits, row
from density import N_DRAWS, N_STEPS

from skbm import BoltzmannMachine, RestrictedBoltzmannMachine, SigmoidBeliefNetwork


def rbm(n_components, n_iter, weight_decay, **params):
    params = {"n_gibbs_steps": 5, "early_stopping": False, **params}
    return RestrictedBoltzmannMachine(
        n_components, n_iter=n_iter, weight_decay=weight_decay, **params
    )


def bm(n_components, n_iter, weight_decay, **params):
    params = {"n_gibbs_steps": 5, "early_stopping": False, "lateral": "visible", **params}
    return BoltzmannMachine(n_components, n_iter=n_iter, weight_decay=weight_decay, **params)


def sbn(n_components, n_iter, weight_decay):
    params = {"autoregressive": True, "early_stopping": False}
    return SigmoidBeliefNetwork(n_components, n_iter=n_iter, weight_decay=weight_decay, **params)


#: Only sets on which the defaults fall short of a published figure that seems within reach.
CANDIDATES = {
    "nips": [rbm(200, 150, decay, sparsity_target=None) for decay in (0.02, 0.04)],
    "ocr_letters": [rbm(500, 60, 1e-5)],
    "dna": [bm(n, 150, 1e-4, l1_penalty=l1) for n in (8, 32) for l1 in (5e-4, 1.5e-3)],
    "baudio": [bm(64, 60, decay) for decay in (2e-4, 8e-4)],
    "book": [bm(32, 40, 1e-3), rbm(256, 60, 3e-4, l1_penalty=3e-5)],
    "accidents": [bm(128, 100, 2e-5, l1_penalty=5e-5), sbn(20, 100, 1e-4)],
    "connect4": [bm(256, 120, 2e-5), sbn((50, 20), 120, 2e-5)],
}

if __name__ == "__main__":
    args = arguments(__doc__, CANDIDATES)
    header(
        "Set", "Validation, each candidate", "Chosen", "Test (by reverse AIS)", "Fit, CPU seconds"
    )
    for name in args.parts:
        train, valid, test = load_bits(args.data / "density" / f"{name}.npz")
        fits = [
            cpu_timed(model.set_params(random_state=0).fit, train) for model in CANDIDATES[name]
        ]
        scores = [likelihood(model, valid[:2000], N_STEPS // 4, N_DRAWS)[0] for model, _ in fits]
        best = scores.index(max(scores))
        model, seconds = fits[best]
        result = likelihood(model, test, 2 * N_STEPS, N_DRAWS)[1]
        chosen = f"{best + 1}: {type(model).__name__}"
        row(name, ", ".join(f"{score:.2f}" for score in scores), chosen, result, f"{seconds:.0f}")
