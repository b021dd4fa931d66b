"""How far the estimated likelihoods can be trusted, on trained models."""

from unittest import mock

import numpy as np
from common import arguments, cpu_timed, header, load_bits, row
from scipy.special import entr

from skbm import BoltzmannMachine, RestrictedBoltzmannMachine
from skbm._learn.objectives import Contrastive

SETS = ["mushrooms", "dna"]


def load(folder, name):
    return load_bits(folder / "density" / f"{name}.npz", ["train", "valid"])


def log_z(folder):
    """Default annealing against enumeration."""
    header("RBM 20, 10 runs", "Typical error", "Largest", "Within 2 errors", "Seconds a run")
    for name in SETS:
        model = RestrictedBoltzmannMachine(20, random_state=0).fit(load(folder, name)[0])
        exact = model.log_partition(method="exact").value
        runs = [
            cpu_timed(model.log_partition, method="ais", random_state=seed) for seed in range(10)
        ]
        errors, stated = np.transpose([(abs(run.value - exact), run.stderr) for run, _ in runs])
        cells = np.sqrt(np.mean(errors**2)), errors.max()
        seconds = np.mean([seconds for _, seconds in runs])
        row(
            name,
            *(f"{cell:.3f}" for cell in cells),
            f"{np.mean(errors < 2 * stated):.0%}",
            f"{seconds:.1f}",
        )


def stopping(folder):
    """The measure that early stopping uses, against a careful score of the same rows."""
    header("Default RBM, at each check", "Checks", "Correlation", "Mean excess", "Largest gap")
    quick_scores = Contrastive.log_likelihoods
    for name in [*SETS, "nips"]:
        pairs = []

        def record(objective, visible, pairs=pairs):
            scores, stderr = quick_scores(objective, visible)
            weights, biases = objective.network.coefs[0].T, objective.network.biases
            twin = RestrictedBoltzmannMachine.from_parameters(weights, *biases, random_state=0)
            careful = -twin.free_energy(visible).mean() - twin.log_partition(n_steps=2000).value
            pairs.append((scores.mean(), careful))
            return scores, stderr

        with mock.patch.object(Contrastive, "log_likelihoods", record):
            RestrictedBoltzmannMachine(random_state=0).fit(load(folder, name)[0])
        quick, careful = np.transpose(pairs)
        cells = (
            np.corrcoef(quick, careful)[0, 1],
            (quick - careful).mean(),
            abs(quick - careful).max(),
        )
        row(name, len(pairs), *(f"{cell:.2f}" for cell in cells))


def bound(folder):
    """The BM's sum over hidden units: mean field, the default, and 32 times the draws."""
    header("BM 128, nats below 1,024 draws", "Mean-field bound", "Default, 32 draws")
    for name in SETS:
        train, valid = load(folder, name)
        model, v = (
            BoltzmannMachine(n_iter=30, n_gibbs_steps=3, random_state=0).fit(train),
            valid[:100],
        )
        h = model.transform(v)
        mean_field = (
            v @ model.intercept_visible_
            + (v @ model.visible_couplings_ * v).sum(axis=1) / 2
            + (
                (
                    model.intercept_hidden_
                    + v @ model.components_.T
                    + h @ model.hidden_couplings_ / 2
                )
                * h
            ).sum(axis=1)
            + (entr(h) + entr(1 - h)).sum(axis=1)
        ).mean()
        default, best = (-model.free_energy(v, n_draws=n_draws).mean() for n_draws in (None, 1024))
        row(name, f"{best - mean_field:.3f}", f"{best - default:.3f}")


if __name__ == "__main__":
    PARTS = {"log-z": log_z, "stopping": stopping, "bound": bound}
    args = arguments(__doc__, PARTS)
    for part in args.parts:
        PARTS[part](args.data)
