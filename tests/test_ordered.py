"""Ordered and rectified units against enumeration and quadrature, and the columns they model."""

import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import DEEP, ESTIMATORS, quick
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score

from skbm import BoltzmannMachine, RBMClassifier, RestrictedBoltzmannMachine
from skbm._ops import Noise
from skbm.units import Rectified, Spin

RBM = RestrictedBoltzmannMachine
ROWS = np.array(list(itertools.product(range(4), range(3), range(2))), float)


def ratings(n_rows=600, seed=0):
    rng = np.random.default_rng(seed)
    noisy = rng.normal(size=(n_rows, 1)) + 0.6 * rng.normal(size=(n_rows, 3))
    return (noisy + np.array([1.5, 1, 0.5])).round().clip(0, [3, 2, 1])


def correlated(n_rows, seed, shift=0):
    """The best error for one column given the others is 0.37, and that of its mean 1."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_rows, 1)) + 0.3 * rng.normal(size=(n_rows, 3)) + shift


def fill_error(model, shift=0):
    truth = correlated(200, 99, shift)
    return np.sqrt(np.mean((model.impute(truth * [np.nan, 1, 1]) - truth)[:, 0] ** 2))


def moment(power, field):
    return integrate.quad(lambda h: h**power * np.exp(field * h - h * h / 2), 0, 40, points=[1, 8])[
        0
    ]


def naive(model, hidden):
    """Each row's probability and hidden means, straight from the published parameters."""
    log_weights, means = [], []
    for row in ROWS.astype(int):
        marginals = list(zip(model.marginals_[:2], row[:2], strict=True))
        v = np.concatenate([*(marginal["statistics"][k] for marginal, k in marginals), row[2:]])
        total = v @ model.intercept_visible_
        total += sum(np.log(m["counts"][k]) + m["log_weights"][k] for m, k in marginals)
        total += v @ getattr(model, "visible_couplings_", np.zeros((5, 5))) @ v / 2
        fields = model.components_ @ v + model.intercept_hidden_
        sums = [[hidden(power, field) for field in fields] for power in (0, 1)]
        log_weights.append(total + np.log(sums[0]).sum())
        means.append(np.divide(sums[1], sums[0]))
    return np.exp(log_weights) / np.exp(log_weights).sum(), np.array(means)


HIDDEN = {
    "rectified": moment,
    "bernoulli": lambda power, field: np.exp(field) + (power == 0),
    Spin: lambda power, field: np.exp(field) + (-1) ** power * np.exp(-field),
}


@pytest.mark.parametrize("hidden_units", HIDDEN)
@pytest.mark.parametrize("lateral", [False, True])
@pytest.mark.parametrize("large", [False, True])
def test_scores_features_fills_and_samples_against_brute_force(
    hidden_units, lateral, large, request
):
    kind, params = (BoltzmannMachine, {"lateral": "visible"}) if lateral else (RBM, {})
    model = quick(kind, 3, hidden_units=hidden_units, n_iter=30, **params).fit(ratings())
    if large:
        request.getfixturevalue("as_if_large")
    mass, means = naive(model, HIDDEN[hidden_units])
    # The tails hold a quarter of a row each, which the naive model leaves out.
    assert_allclose(np.exp(model.score_samples(ROWS)), mass, rtol=0.06 if large else 0.002)
    if model.hidden_scale_ is not None:
        means = ((means - model.hidden_location_) * model.hidden_scale_).clip(0)
    assert_allclose(model.transform(ROWS), means, atol=1e-6)
    table = mass.reshape(4, 3, 2)
    given = table / table.sum(axis=0)
    holed = ROWS[:6] * [np.nan, 1, 1]
    marginal = np.log(table.sum(axis=0)).ravel()
    assert_allclose(
        model.score_samples(holed, n_draws=4000), marginal, atol=0.06 if large else 0.002
    )
    if not large:
        assert_allclose(model.impute(holed)[:, 0], np.arange(4) @ given.reshape(4, 6), atol=0.003)
    conditionals = sum(np.log(table / table.sum(axis=axis, keepdims=True)) for axis in range(3))
    assert_allclose(model.pseudo_likelihood(ROWS), conditionals.ravel(), atol=0.005)
    counts = np.bincount((model.sample(4000) @ [6, 2, 1]).astype(int), minlength=24)
    assert ((counts - 4000 * mass) ** 2 / (4000 * mass).clip(5)).sum() < stats.chi2.isf(1e-4, 23)


@pytest.mark.parametrize("field", [-12.0, -3.0, -0.2, 0.0, 0.7, 5.0])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rectified_units_against_quadrature(field, dtype):
    units, fields = Rectified(1), np.full((20_000, 1), field, dtype)
    tolerance = 1e-5 if dtype is np.float32 else 1e-8
    assert units.log_normalizer(fields)[0] == pytest.approx(np.log(moment(0, field)), abs=tolerance)
    assert units.mean(fields)[0] == pytest.approx(
        moment(1, field) / moment(0, field), abs=tolerance
    )
    drawn = units.sample(fields, units.noise(Noise(0), fields.shape)).ravel()
    assert stats.kstest(drawn, stats.truncnorm(-field, np.inf, loc=field).cdf).pvalue > 1e-3


RNG = np.random.default_rng(0)
COLUMNS = {
    "skewed": RNG.lognormal(0, 0.8, 500),
    "prices": RNG.lognormal(1, 0.6, 500).round(1),
    "counts": RNG.poisson(RNG.gamma(1, 4, 500)).astype(float),
    "half stars": RNG.integers(1, 11, 500) / 2,
    "bounded": RNG.beta(0.7, 0.7, 500),
    "zero-inflated": np.where(RNG.random(500) < 0.7, 0, RNG.lognormal(0, 0.8, 500)),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_is_normalised_falls_beyond_its_range_and_is_sampled_as_it_is(name):
    column = COLUMNS[name]
    model = quick(RBM, 4, n_iter=100).fit(column[:, None])
    grid = np.arange(-100, 200, 0.001) + 0.0005
    total = np.exp(model.score_samples(grid[:, None])).sum() * 0.001
    # A repeated value scores as a density over its own width.
    is_tied = name == "zero-inflated"
    point_mass = np.exp(model.score([[0.0]])) * model.marginals_[0]["tie_width"] if is_tied else 0
    assert total + point_mass == pytest.approx(1, abs=0.004)
    for edge, side in ((column.min(), -1), (column.max(), 1)):
        scores = model.score_samples(edge + side * np.array([[1], [10], [1e3], [1e12]]))
        assert np.isfinite(scores).all()
        assert (np.diff(scores) < 0).all()
    drawn = model.sample(3000).ravel()
    assert column.min() <= drawn.min() <= drawn.max() <= column.max()
    assert stats.ks_2samp(drawn, column).statistic < 0.06
    assert (drawn == drawn.round(1)).mean() == pytest.approx(
        (column == column.round(1)).mean(), abs=0.04
    )


@pytest.mark.parametrize("estimator", [*ESTIMATORS, *DEEP])
def test_every_estimator_is_normalised_over_a_scale(estimator):
    model = quick(estimator, (3, 2) if estimator in DEEP else 3).fit(ratings())
    assert np.exp(model.score_samples(ROWS)).sum() == pytest.approx(1, abs=0.003)


def test_survey_items_get_a_network():
    rng = np.random.default_rng(0)
    chain = (
        (rng.normal(size=(1500, 4)).cumsum(axis=1) / np.sqrt([1, 2, 3, 4]) + 3).round().clip(1, 5)
    )
    strengths = BoltzmannMachine(0, random_state=0).fit(chain).coupling_strengths()
    assert np.diag(strengths, 1).min() > np.triu(strengths, 2).max()


def test_a_number_that_codes_a_category_is_sampled_with_it():
    grade = np.random.default_rng(0).integers(0, 6, 600)
    table = pd.DataFrame({"grade": np.array(list("ABCDEF"))[grade], "points": 10.0 * grade})
    drawn = RBM(random_state=0).fit(table).sample(300)
    assert (drawn["grade"].map("ABCDEF".index) * 10 == drawn["points"]).mean() > 0.9


def test_a_rare_class_with_large_values_is_learned():
    rng = np.random.default_rng(0)
    y = rng.random(1500) < 0.03
    X = np.c_[
        np.where(y, rng.normal(900, 90, 1500), rng.normal(5, 1, 1500)), rng.normal(size=(1500, 2))
    ]
    model = RBMClassifier(32, random_state=0).fit(X[:700], y[:700])
    assert model.predict(X[700:][y[700:]]).mean() > 0.9


@pytest.mark.parametrize("estimator", [*ESTIMATORS, *DEEP, RBMClassifier])
@pytest.mark.parametrize("value", [0.0, 7.5])
def test_a_column_that_was_constant_moves_nothing(estimator, value):
    X, y = load_iris(return_X_y=True)
    for X_fit in (X, X.mean(axis=0) < X):
        model = quick(estimator, 12).fit(np.c_[X_fit, np.full(150, value)], y)
        same, other = (model.transform(np.c_[X_fit, np.full(150, v)]) for v in (value, 500))
        assert_allclose(other, same, atol=1e-12)


def test_a_third_value_does_not_break_cross_validation_and_counts_as_the_nearer():
    X = (np.random.default_rng(0).random((300, 10)) < 0.2) * 1
    model = quick(RBM).fit(X)
    assert_array_equal(model.transform(X + np.eye(300, 10) * X), model.transform(X))
    X[7, 3] = 2
    assert np.isfinite(cross_val_score(quick(RBM), X, cv=3, error_score="raise")).all()


@pytest.mark.parametrize("upset", ["one row first", "one bad cell"])
def test_a_stream_recovers(upset):
    chunks = [correlated(100, seed) for seed in range(150)]
    if upset == "one row first":
        chunks.insert(0, correlated(1, 0))
    else:
        chunks[5][0, 0] = 9999
    model = RBM(32, random_state=0)
    for chunk in chunks:
        model.partial_fit(chunk)
    assert fill_error(model) < 0.6


def test_a_warm_start_follows_shifted_data():
    model = RBM(32, n_iter=60, warm_start=True, random_state=0).fit(correlated(500, 0))
    assert fill_error(model.fit(correlated(500, 1, shift=100)), shift=100) < 0.55


def test_unbounded_hidden_units_are_refused_beside_gaussian_columns():
    with pytest.raises(ValueError, match="Z could be infinite"):
        RBM(visible_units="gaussian", hidden_units="rectified").fit(correlated(50, 0))
    assert quick(RBM, visible_units="gaussian").fit(correlated(50, 0)).hidden_units_ == "bernoulli"


def test_the_strength_of_a_pair_counts_both_statistics():
    model = BoltzmannMachine(0, n_iter=1, random_state=0).fit(correlated(100, 0)[:, :2])
    model.visible_couplings_ = np.kron(1 - np.eye(2), np.ones((2, 2)))
    assert_allclose(model.coupling_strengths(), 4 * (1 - np.eye(2)))


def test_the_density_of_a_rectified_unit_integrates_to_one():
    units, field = Rectified(1), np.array([0.7])
    log_z = units.log_normalizer(field)[0]
    total = integrate.quad(lambda h: np.exp(0.7 * h + units.log_base(h) - log_z), 0, 40)[0]
    assert total == pytest.approx(1, abs=1e-4)
