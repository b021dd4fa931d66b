"""NADE against brute force, finite differences and tables with known structure."""

import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import animals, with_holes
from numpy.testing import assert_allclose
from scipy import sparse, stats

from skbm import NADE
from skbm._inference.gaussian import JointGaussian
from skbm._nade.network import Weights
from skbm._nade.training import Examples, Masked
from skbm.diagnostics import memorisation


@pytest.fixture(scope="module")
def small():
    """Counts, a flag and a label that depend on each other, and a model of them."""
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=600)
    counts = rng.binomial(6, 0.2 + 0.3 * kind)
    X = np.c_[counts, rng.random(600) < counts / 7, kind, rng.binomial(4, (counts + 1) / 8)]
    return X, NADE(16, visible_units={2: "categorical"}, random_state=0).fit(X)


def test_conditionals_are_those_of_the_covariance_form():
    rng = np.random.default_rng(0)
    root, mean = rng.normal(size=(9, 9)), rng.normal(size=9)
    covariance, rows = root @ root.T + np.eye(9), rng.normal(size=(40, 9))
    rows[rng.random(rows.shape) < np.linspace(0, 1, 40)[:, None]] = np.nan
    means, variances = JointGaussian(mean, np.linalg.inv(covariance)).conditional(rows)
    for row, own_means, own_variances in zip(rows, means, variances, strict=True):
        gap, seen = np.isnan(row), ~np.isnan(row)
        slopes = covariance[gap][:, seen] @ np.linalg.inv(covariance[seen][:, seen])
        assert_allclose(own_means[gap], mean[gap] + slopes @ (row - mean)[seen])
        expected = covariance[gap][:, gap] - slopes @ covariance[seen][:, gap]
        assert_allclose(own_variances[gap], expected.diagonal())


def test_em_is_unbiased_when_cells_are_missing_given_another_column():
    covariance = np.array([[1, 0.8, 0.3], [0.8, 1, 0.5], [0.3, 0.5, 1]])
    rows = np.random.default_rng(0).multivariate_normal(np.zeros(3), covariance, 20_000)
    rows[rows[:, 0] > 0.2, 1] = np.nan
    fitted = JointGaussian.fit(np.split(rows, 5), np.arange(3), np.ones(3), np.zeros(3))[0]
    assert_allclose(fitted.mean, 0, atol=0.03)
    assert_allclose(np.linalg.inv(fitted.precision), covariance, atol=0.04)


def test_the_gradient_is_that_of_the_hidden_cells_log_probabilities(small):
    X, model = small
    nade, rng, cells = model._network(), np.random.default_rng(0), X[:30].astype(float)
    layout, is_hidden = nade.layout, rng.random((30, 4)) < 0.5
    nade.weights = Weights(*(array + rng.normal(0, 0.1, array.shape) for array in nade.weights))
    slopes = Weights(*map(np.zeros_like, nade.weights))
    Masked(layout, Examples.of(layout, cells)).gradient(nade, np.arange(30), is_hidden, slopes)

    def objective(weights):
        moved = type(nade)(layout, nade.centres, nade.joint, nade.gaussian, Weights(*weights))
        state = moved.forward(
            np.where(is_hidden[:, layout.variables], np.nan, layout.encode(cells))
        )
        logs = [
            np.log(moved.probabilities(state, variable)[np.arange(30), X[:30, column]])
            for variable, column in enumerate(layout.columns)
        ]
        return np.mean((np.transpose(logs) * is_hidden).sum(1) / np.sqrt(is_hidden.sum(1).clip(1)))

    for at, slope in enumerate(slopes):
        direction = rng.normal(size=slope.shape)
        up, down = (
            objective([w + step * direction if i == at else w for i, w in enumerate(nade.weights)])
            for step in (1e-6, -1e-6)
        )
        assert np.vdot(slope, direction) == pytest.approx((up - down) / 2e-6, rel=1e-3)


def test_scores_sum_to_one_and_samples_follow_them(small):
    model = small[1]
    rows = np.array(list(itertools.product(range(-40, 47), range(2), range(3), range(-40, 45))))
    mass = np.exp(model.score_samples(rows))
    assert mass.sum() == pytest.approx(1, abs=1e-3)
    drawn, counts = np.unique(model.sample(30_000), axis=0, return_counts=True)
    expected = 30_000 * np.exp(model.score_samples(drawn))
    common = expected > 20
    assert common.sum() > 50
    assert ((counts - expected) ** 2 / expected)[common].sum() < stats.chi2.isf(1e-4, common.sum())


def test_the_density_of_a_real_number_integrates_to_one():
    X = np.random.default_rng(0).lognormal(size=(400, 1))
    points = np.linspace(-30, 80, 200_001)
    density = np.exp(NADE(8, random_state=0).fit(X).score_samples(points[:, None]))
    assert np.trapezoid(density, points) == pytest.approx(1, abs=0.005)


def test_sums_and_products_of_other_columns_are_filled_closely():
    a, b, c = np.random.default_rng(0).lognormal(0, 0.5, (3, 800))
    truth = np.c_[a, b, c, a + b, a * c]
    X = truth.copy()
    X[:150, 3] = X[150:300, 4] = np.nan
    errors = (NADE(random_state=0).fit(X).impute(X) - truth) / truth.std(axis=0)
    assert np.quantile(abs(errors[np.isnan(X)]), 0.9) < 0.06


def test_a_relation_without_correlation_is_learned_and_its_intervals_cover():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 3000)
    X = np.c_[x, abs(x) + rng.normal(0, 0.2, 3000)]
    cell = NADE(random_state=0).fit(X[:1000]).cell_distribution(X[1000:], 1)
    assert np.std(cell.mean() - X[1000:, 1]) < 0.22
    low, high = cell.quantile([0.05, 0.95]).T
    assert np.mean((X[1000:, 1] > low) & (X[1000:, 1] < high)) == pytest.approx(0.9, abs=0.035)


def test_samples_keep_to_the_data_without_copying_it():
    rng = np.random.default_rng(0)
    owns = rng.random(1600) < 0.6
    frame = pd.DataFrame(
        {
            "home": np.where(owns, "owner", "tenant"),
            "loan": (owns * rng.lognormal(9, 1, 1600)).round(2),
            "age": rng.integers(18, 70, 1600),
            "share": rng.beta(0.5, 0.5, 1600),
        }
    )
    train = frame[:800]
    model = NADE(random_state=0).fit(train)
    samples = model.sample(3000)
    assert samples.dtypes.equals(frame.dtypes)
    assert samples["loan"].equals(samples["loan"].round(2))
    for name in ("loan", "age", "share"):
        assert samples[name].between(train[name].min(), train[name].max()).all()
        assert stats.ks_2samp(samples[name], train[name]).statistic < 0.05
    assert ((samples["loan"] == 0) == (samples["home"] == "tenant")).mean() > 0.96
    assert memorisation(model, train, frame[800:]).closer_share < 0.55


@pytest.mark.parametrize("seed", range(6))
def test_any_small_table_gives_finite_scores_and_whole_fills(seed):
    rng = np.random.default_rng(seed)
    n_rows = int(rng.choice([3, 12, 80]))
    columns = [
        rng.integers(2, size=n_rows),
        np.full(n_rows, 7.0),
        rng.standard_cauchy(n_rows) * 10.0 ** rng.integers(-8, 9),
        1e9 + rng.poisson(2, n_rows),
        -rng.exponential(size=n_rows) * (rng.random(n_rows) < 0.3),
    ]
    X = np.transpose(columns)[:, rng.permutation(5)[: seed + 1]].astype(float)
    X[1:][rng.random(X[1:].shape) < 0.3] = np.nan
    model = NADE(8, random_state=0).fit(X)
    for rows in (model.impute(X), model.impute(X, draw=True), model.sample(20)):
        assert ((rows >= np.nanmin(X, 0) - 1e-6) & (rows <= np.nanmax(X, 0) + 1e-6)).all()
        assert np.isfinite(model.score_samples(rows)).all()


def test_unrelated_labels_need_no_gaussian():
    X = np.random.default_rng(0).choice(list("abc"), (300, 3))
    assert NADE(4, random_state=0).fit(X).score(X) == pytest.approx(-3 * np.log(3), abs=0.05)


def test_row_order_scale_and_sparsity_do_not_matter(small):
    X = small[0] * 1.0
    X[::7, 0] = np.nan

    def fills(train, rows):
        return NADE(8, n_iter=10, random_state=0).fit(train).impute(rows)

    expected = fills(X, X)
    assert_allclose(fills(X[::-1], X), expected, atol=1e-6)
    assert_allclose(fills(sparse.csr_array(X), X), expected, atol=1e-6)
    assert_allclose(fills(X * 100, X * 100) / 100, expected, atol=1e-3)


def test_what_it_cannot_model_is_refused_and_changes_nothing():
    frame = with_holes(animals())
    model = NADE(8, n_iter=2, random_state=0).fit(frame)
    before = model.score_samples(frame)
    with pytest.raises(ValueError, match="up to 200 columns"):
        model.fit(np.eye(201))
    with pytest.raises(ValueError, match="'mass' must be 'ordered' or 'categorical'"):
        model.set_params(visible_units={"mass": "gaussian"}).fit(frame)
    assert_allclose(model.score_samples(frame), before)
