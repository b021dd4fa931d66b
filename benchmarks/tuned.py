"""Test log-likelihood on the binary tables, for the candidate that validates best."""

from common import arguments, cpu_timed, header, likelihood, load_bits, row

from skbm import (
    BoltzmannMachine,
    DeepBeliefNetwork,
    RestrictedBoltzmannMachine,
    SigmoidBeliefNetwork,
)


def settings(n_iter, weight_decay, l1_penalty):
    fixed = {"early_stopping": False, "random_state": 0}
    return {"n_iter": n_iter, "weight_decay": weight_decay, "l1_penalty": l1_penalty, **fixed}


def rbm(n_components, *run, k=5, **params):
    return RestrictedBoltzmannMachine(n_components, n_gibbs_steps=k, **settings(*run), **params)


def bm(n_components, *run):
    return BoltzmannMachine(n_components, lateral="visible", n_gibbs_steps=5, **settings(*run))


def dbn(n_components, *run):
    return DeepBeliefNetwork(n_components, n_gibbs_steps=5, **settings(*run))


def sbn(n_components, *run, k=10):
    return SigmoidBeliefNetwork(
        n_components, autoregressive=True, n_importance_samples=k, **settings(*run)
    )


#: The best published test log-likelihood, and the candidates that a wider search on the
#: validation split left: (hidden units, epochs, L2 penalty, L1 penalty).
SETS = {
    "dna": (-79.66, [sbn(0, 400, 0, l1) for l1 in (2.5e-3, 3.5e-3, 5e-3)]),
    "adult": (-13.12, [sbn(0, 400, 0, 1e-4), sbn(0, 400, 0, 1.5e-4), sbn(10, 400, 0, 1.5e-4)]),
    "nltcs": (-5.99, [rbm(64, 400, 1e-5, 0, batch_size=400), dbn((30, 30), 60, 2e-5, 0)]),
    "mushrooms": (-9.40, [sbn(20, 800, 0, 2e-4), sbn((40, 10), 800, 0, 1e-4, k=20)]),
    "accidents": (-26.32, [sbn((30, 10), 150, 0, 1e-4)]),
    "plants": (-12.32, [rbm(500, 100, 5e-5, 0), dbn((200, 200), 80, 5e-5, 0)]),
    "book": (-33.19, [dbn((100, 100), 30, 3e-4, 5e-5)]),
    "baudio": (-38.67, [sbn((60, 20), 100, 3e-4, 1e-4, k=20)]),
    "nips": (-270.35, [rbm(200, 150, l2, 0, sparsity_target=None) for l2 in (0.04, 0.05, 0.065)]),
    "jester": (-51.29, [bm(100, 100, 2e-3, 0), dbn((100, 100), 50, 1e-3, 0)]),
    "connect4": (-11.68, [sbn((80, 30), 200, 0, 1e-5, k=20)]),
    "caltech_silhouettes": (-96.40, [sbn((50, 20), 120, 2e-4, 6e-4)]),
    "ocr_letters": (-26.43, [rbm(500, 60, 5e-5, 0, k=10)]),
}
#: Candidates differ by tenths of a nat, so a short anneal would choose among them by chance.
N_STEPS, N_DRAWS = 24_000, 200
#: Sampled scores are lower bounds. These are close enough to be worth tightening.
MORE_DRAWS = {"baudio": 2000}

if __name__ == "__main__":
    args = arguments(__doc__, SETS)
    header("Set", "Validation", "Chosen", "Test (by reverse AIS)", "Best published", "CPU seconds")
    for name in args.parts:
        train, valid, test = load_bits(args.data / "density" / f"{name}.npz")
        published, candidates = SETS[name]
        fits = [cpu_timed(model.fit, train) for model in candidates]
        scores = [likelihood(model, valid[:2000], N_STEPS, 50)[0] for model, _ in fits]
        best = scores.index(max(scores))
        model, seconds = fits[best]
        row(
            name,
            ", ".join(f"{score:.2f}" for score in scores),
            f"{best + 1}: {type(model).__name__}",
            likelihood(model, test, N_STEPS, MORE_DRAWS.get(name, N_DRAWS))[1],
            published,
            f"{seconds:.0f}",
        )
