"""The inverse Ising and Potts problems."""

import numpy as np
import pytest
import reference
from helpers import estimator_of
from numpy.testing import assert_allclose

from skbm import BoltzmannMachine


def weighted_states(columns, seed=0):
    truth = reference.Machine.random(columns, 0, True, seed)
    rows = reference.all_rows(columns)
    return truth, rows, np.exp(truth.log_prob(rows))


@pytest.mark.parametrize("columns", [["spin"] * 5, ["bernoulli"] * 5, [3, "spin", 4]], ids=str)
@pytest.mark.parametrize(
    ("algorithm", "tolerance"), [("exact", 1e-4), ("pseudolikelihood", 2e-3), ("pcd", 0.15)]
)
def test_each_algorithm_recovers_the_distribution(columns, algorithm, tolerance):
    _, rows, mass = weighted_states(columns)
    kinds = reference.column_arguments(columns)["visible_units"]
    model = BoltzmannMachine(0, visible_units=kinds, algorithm=algorithm, weight_decay=0.0)
    model.set_params(n_iter=3000, n_chains=100, random_state=0).fit(rows, sample_weight=mass)
    assert abs(np.exp(model.score_samples(rows)) - mass).sum() < tolerance


def test_a_small_fit_without_decay_matches_the_moments():
    X = reference.Machine.random(["spin"] * 7, 2, True, size=0.3).draw(
        500, np.random.default_rng(0)
    )
    rows = reference.all_rows(["spin"] * 7)
    mass = np.exp(BoltzmannMachine(0, weight_decay=0).fit(X).score_samples(rows))
    assert_allclose(mass @ rows, X.mean(axis=0), atol=1e-5)
    assert_allclose((rows.T * mass) @ rows, X.T @ X / len(X), atol=1e-5)


@pytest.mark.parametrize("algorithm", ["exact", "pseudolikelihood"])
@pytest.mark.parametrize("spin", [False, True])
def test_penalised_fits_meet_the_optimality_conditions(algorithm, spin):
    columns = ["spin" if spin else "bernoulli"] * 5
    _, rows, mass = weighted_states(columns)
    l1, l2 = (0.1, 0.05) if spin else (0.02, 0.01)
    model = BoltzmannMachine(0, algorithm=algorithm, l1_penalty=l1, weight_decay=l2)
    L = model.fit(rows, sample_weight=mass).visible_couplings_.copy()
    fitted = reference.Machine.random(columns, 0, True)
    fitted.a, fitted.L = model.intercept_visible_, L

    def value():
        if algorithm == "exact":
            return mass @ fitted.log_prob(rows)
        flips = [np.where(at, (not spin) - rows, rows) for at in np.eye(5)]
        gaps = [fitted.log_prob(flip) - fitted.log_prob(rows) for flip in flips]
        return -mass @ np.logaddexp(0, gaps).sum(axis=0)

    zero, off_diagonal = L == 0, ~np.eye(5, dtype=bool)
    signs = np.sign(L)
    slope = reference.derivative(value, L, symmetric=True) - l2 * L
    assert 0 < (zero & off_diagonal).sum() < 20
    assert_allclose(slope[~zero], l1 * signs[~zero], atol=2e-4)
    assert (abs(slope[zero & off_diagonal]) <= l1 + 2e-4).all()


def test_a_planted_lattice_is_recovered():
    ring = np.roll(np.eye(8), 1, axis=0) + np.roll(np.eye(8), -1, axis=0)
    signs = np.triu(np.random.default_rng(0).choice([-1, 1], (64, 64)), 1)
    planted = 0.3 * (np.kron(ring, np.eye(8)) + np.kron(np.eye(8), ring)) * (signs + signs.T)
    truth = BoltzmannMachine.from_parameters(
        intercept_visible=np.zeros(64), visible_couplings=planted, visible_units="spin"
    )
    X = truth.gibbs(np.ones((5000, 64)), 30, random_state=0)
    found = BoltzmannMachine(0).fit(X).visible_couplings_
    assert abs(found - planted).max() < 0.1


@pytest.mark.parametrize("algorithm", ["exact", "pseudolikelihood", "pcd"])
def test_the_mask_forbids_couplings(algorithm):
    _, rows, mass = weighted_states([3, 2, 3])
    mask = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], dtype=bool)
    model = BoltzmannMachine(
        0, visible_units="categorical", algorithm=algorithm, coupling_mask=mask
    )
    strengths = model.set_params(random_state=0).fit(rows, sample_weight=mass).coupling_strengths()
    assert ((strengths > 0) == mask).all()


def test_strengths_depend_on_neither_gauge_nor_coding():
    truth = reference.Machine.random([3, 4, 2], 0, True)
    before = estimator_of(truth).coupling_strengths()
    truth.L[0, 3:7] += 5
    truth.L[3:7, 0] += 5
    assert_allclose(estimator_of(truth).coupling_strengths(), before)
    _, rows, mass = weighted_states(["bernoulli"] * 3)
    strengths = [
        BoltzmannMachine(0, visible_units=kind).fit(X, sample_weight=mass).coupling_strengths()
        for kind, X in [("bernoulli", rows), ("spin", 2 * rows - 1), ("categorical", rows)]
    ]
    assert_allclose(strengths[1:], [strengths[0]] * 2, atol=1e-4)


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (BoltzmannMachine(2, algorithm="exact"), np.eye(3), "needs n_components=0"),
        (BoltzmannMachine(0, algorithm="exact"), np.eye(40), r"2\*\*40 states"),
        (BoltzmannMachine(0, algorithm="exact"), [[0, 1], [1, np.nan], [1, 0]], "missing"),
        (BoltzmannMachine(0, coupling_mask=np.triu(np.ones((3, 3)))), np.eye(3), "symmetric"),
    ],
)
def test_impossible_requests_are_refused(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X)


@pytest.mark.parametrize("n_columns", [8, 30])
def test_rare_and_constant_columns_get_modest_and_zero_couplings(n_columns):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(400, 1)) + rng.normal(size=(400, n_columns)) > 0).astype(int)
    X[:, 1], X[:, 2], X[:, 3] = 0, 1, 0
    X[np.flatnonzero(X[:, 0])[:3], 3] = 1
    model = BoltzmannMachine(0, random_state=0).fit(X)
    assert not model.visible_couplings_[1:3].any()
    assert abs(model.visible_couplings_).max() < 4
    assert np.isfinite(model.score(1 - X))


@pytest.mark.parametrize("algorithm", ["auto", "pseudolikelihood"])
def test_a_few_missing_cells_hardly_change_the_couplings(algorithm):
    rng = np.random.default_rng(0)
    X = rng.choice([1.0, -1.0], size=(3000, 24), p=[0.8, 0.2]).cumprod(axis=1)
    holed = np.where(rng.random(X.shape) < 0.005, np.nan, X)
    whole, partial = (
        BoltzmannMachine(0, algorithm=algorithm, n_iter=30, random_state=0)
        .fit(rows)
        .visible_couplings_
        for rows in (X, holed)
    )
    assert partial.diagonal(1).mean() == pytest.approx(whole.diagonal(1).mean(), abs=0.015)
    assert abs(np.triu(partial, 2)).max() < 0.15
