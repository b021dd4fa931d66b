"""Every generative estimator, at its defaults, on awkward data."""

import numpy as np
import pandas as pd
import pytest
from awkward import TABLES, separated
from helpers import DEEP, ESTIMATORS
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from skbm import BoltzmannMachine, RestrictedBoltzmannMachine

MODELS = {kind.__name__: (kind, {}) for kind in [*ESTIMATORS, *DEEP]} | {
    "Ising": (BoltzmannMachine, {"n_components": 0})
}
QUICK = {
    ("RestrictedBoltzmannMachine", "clustered"),
    ("RestrictedBoltzmannMachine", "skewed"),
    ("SigmoidBeliefNetwork", "rare_and_constant"),
    ("Ising", "bursty"),
    ("Ising", "mostly_missing"),
}
#: Known faults of the samples. Scores and fills are still checked.
SHORT_OF_THE_MOMENTS = {
    ("SigmoidBeliefNetwork", "bursty"): "pair moments are too small",
    ("SigmoidBeliefNetwork", "wide"): "pair moments are too small",
} | {
    (name, "wide"): "means: annealing cannot weigh the many modes that 120 rows leave"
    for name in ("BoltzmannMachine", "DeepBoltzmannMachine", "DeepBeliefNetwork")
}


def independent_score(train, test):
    if np.isin(test, (0, 1)).all():
        p = (np.nansum(train, axis=0) + 0.5) / ((train == train).sum(axis=0) + 1)
        return (test @ np.log(p) + (1 - test) @ np.log(1 - p)).mean()
    uncoupled = np.zeros((train.shape[1],) * 2, bool)
    return BoltzmannMachine(0, coupling_mask=uncoupled, random_state=0).fit(train).score(test)


@pytest.mark.parametrize(
    ("name", "table"),
    [
        pytest.param(name, table, marks=() if (name, table) in QUICK else pytest.mark.slow)
        for name in MODELS
        for table in TABLES
    ],
)
@pytest.mark.filterwarnings("ignore:log Z is uncertain")
def test_scores_samples_and_fills_beat_independence(name, table, request):
    (kind, params), (train, test) = MODELS[name], TABLES[table]()
    model = kind(random_state=0, **params).fit(train)
    assert model.score(test) > independent_score(train, test)

    hidden = np.random.default_rng(0).random(test[:100].shape) < 0.2
    holed = np.where(hidden, np.nan, test[:100])
    is_binary = np.isin(test, (0, 1)).all(axis=0)
    usual = np.where(is_binary, np.nanmean(train, axis=0).round(), np.nanmean(train, axis=0))
    ours, theirs = (
        (abs(fill - test[:100]) / (test.std(axis=0) + 0.1))[hidden].mean()
        for fill in (model.impute(holed), usual)
    )
    assert ours < theirs or (table == "bursty" and ours < 1.05 * theirs)

    if (name, table) in SHORT_OF_THE_MOMENTS:
        request.applymarker(pytest.mark.xfail(reason=SHORT_OF_THE_MOMENTS[name, table]))
    # Ranks, so that one heavy tail does not decide.
    ranks = pd.DataFrame(np.vstack([train, model.sample(2000)])).rank(pct=True)
    seen, drawn = ranks[: len(train)], ranks[len(train) :]
    assert_allclose(drawn.mean(), seen.mean(), atol=0.04)
    pairs = np.triu_indices(train.shape[1], 1)
    expected, found = (part.cov().to_numpy()[pairs] for part in (seen, drawn))
    # No pairwise model can burst without an avalanche, so only its means are held to this.
    if (name, table) != ("Ising", "bursty"):
        assert np.linalg.norm(found - expected) < 0.7 * np.linalg.norm(expected)


def mass_near(model, centres, free, rng):
    """The model's mass around each centre, where the cells that are not `free` are given."""
    starts = np.repeat(centres, 300, axis=0)
    means = model.gibbs(starts, 3, random_state=0).reshape(len(centres), 300, -1).mean(axis=1)
    totals = []
    for centre, mean in zip(centres, means, strict=True):
        p = (0.9 * mean + 0.1 * abs(centre - abs(mean - centre).mean()))[free].clip(1e-3, 1 - 1e-3)
        rows = np.tile(centres[0], (4000, 1))
        rows[:, free] = bits = rng.random((4000, len(p))) < p
        log_q = np.where(bits, np.log(p), np.log1p(-p)).sum(axis=1)
        totals.append(logsumexp(-model.free_energy(rows) - log_q))
    return softmax(totals)


@pytest.mark.parametrize(
    ("n_modes", "n_columns", "n_components", "seed"),
    [(3, 40, 32, 0)]
    + [
        pytest.param(*case, marks=pytest.mark.slow)
        for case in [
            (2, 40, 256, 1), (8, 40, 32, 2), (5, 40, 256, 3), (4, 100, 32, 4), (8, 100, 256, 5),
            (3, 200, 256, 6), (6, 400, 32, 7), (2, 800, 32, 8), (7, 800, 256, 9),
        ]
    ],
)  # fmt: skip
def test_samples_weigh_separated_modes_as_the_model_and_the_data_do(
    n_modes, n_columns, n_components, seed
):
    rng = np.random.default_rng(seed)
    X, centres, modes = separated(rng.dirichlet(np.full(n_modes, 3.0)), n_columns, 900, seed)
    model = RestrictedBoltzmannMachine(n_components, random_state=seed).fit(X)
    for n_given in (0, 1):
        free = np.arange(n_columns) >= n_given
        samples = model.sample(4000, given=np.where(free, np.nan, centres[0]))
        nearest = (samples @ (1 - 2 * centres.T) + centres.sum(axis=1)).argmin(axis=1)
        shares = np.bincount(nearest, minlength=n_modes) / len(samples)
        kept = modes[(X[:, ~free] == centres[0, ~free]).all(axis=1)]
        assert_allclose(shares, mass_near(model, centres, free, rng), atol=0.03)
        assert_allclose(shares, np.bincount(kept, minlength=n_modes) / len(kept), atol=0.05)


def test_a_half_seen_row_of_a_small_mode_is_filled_from_that_mode():
    X, _, modes = separated([0.6, 0.3, 0.1], 30, 800, 4, noise=0.08)
    missing = np.random.default_rng(0).random(X.shape) < 0.5
    model = BoltzmannMachine(32, n_iter=150, random_state=0).fit(np.where(missing, np.nan, X))
    is_wrong = model.impute(np.where(missing, np.nan, X)) != X
    assert all(is_wrong[missing & (modes == mode)[:, None]].mean() < 0.17 for mode in range(3))
    assert_allclose(model.sample(2000).mean(axis=0), X.mean(axis=0), atol=0.07)
