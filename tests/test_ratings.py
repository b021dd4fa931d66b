"""Linear hidden units: exact against a multivariate normal, sparse, and right by default."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from skbm import BoltzmannImputer, RestrictedBoltzmannMachine


def stars(taste=1.0, shape=(500, 80), seed=0):
    """All ratings, and those that are known. Nobody has rated the last film."""
    rng = np.random.default_rng(seed)
    level = 3.3 + rng.normal(0, 0.4, (shape[0], 1)) + rng.normal(0, 0.4, shape[1])
    level += taste * rng.normal(0, 0.7, (shape[0], 2)) @ rng.normal(0, 0.7, (2, shape[1]))
    truth = (level + rng.normal(0, 0.6, shape)).round().clip(1, 5)
    is_known = (rng.random(shape) < 0.2) & (np.arange(shape[1]) < shape[1] - 1)
    return truth, np.where(is_known, truth, np.nan)


TRUTH, KNOWN = stars()
SPARSE = sparse.csr_array(np.nan_to_num(KNOWN))


@pytest.fixture(scope="module")
def model():
    return RestrictedBoltzmannMachine(missing_values=0, random_state=0).fit(SPARSE)


@pytest.mark.parametrize(("taste", "most"), [(1.0, 0.87), (0.0, 1.01)])
def test_fills_beat_user_and_item_means_and_invent_no_taste(taste, most):
    truth, X = stars(taste)
    seen, mean = ~np.isnan(X), np.nanmean(X)
    item = np.nansum(X - mean, axis=0) / (3 + seen.sum(axis=0))
    user = np.nansum(X - mean - item, axis=1) / (3 + seen.sum(axis=1))
    filled = BoltzmannImputer(random_state=0).fit_transform(X)
    ours, means = (np.std((guess - truth)[~seen]) for guess in (filled, item + user[:, None]))
    assert ours < most * means
    assert 1 <= filled.min() < filled[:, -1].mean() < filled.max() <= 5
    assert np.corrcoef(filled[:, -1], user)[0, 1] > 0.7


def test_scores_fills_and_features_are_those_of_the_normal_that_the_couplings_define(model):
    weights, scale = model.components_.T, model.visible_scale_
    precision = np.block([[np.eye(80), -weights], [-weights.T, np.eye(256)]])
    joint = np.linalg.inv(precision) * np.outer(*[np.r_[scale, np.ones(256)]] * 2)
    for row in KNOWN[:4]:
        seen = np.flatnonzero(row == row)
        gap, covariance = (row - model.visible_location_)[seen], joint[np.ix_(seen, seen)]
        expected = joint[:, seen] @ np.linalg.solve(covariance, gap)
        assert model.score([row]) == pytest.approx(
            stats.multivariate_normal(cov=covariance).logpdf(gap)
        )
        assert_allclose(model.transform([row])[0], expected[80:], atol=1e-8)
        assert_allclose(
            model.impute([row])[0], (expected[:80] + model.visible_location_).clip(1, 5)
        )
        at = np.flatnonzero(row != row)[0]
        variance = joint[at, at] - joint[at, seen] @ np.linalg.solve(covariance, joint[seen, at])
        assert model.cell_distribution([row], at).std()[0] ** 2 == pytest.approx(variance, rel=0.05)


@pytest.mark.parametrize("X", [KNOWN, KNOWN[::-1], pd.DataFrame(KNOWN), KNOWN.astype(np.float32)])
def test_nan_gives_the_same_model_as_absent_entries(model, X):
    other = pickle.loads(pickle.dumps(RestrictedBoltzmannMachine(random_state=0).fit(X)))
    assert other.hidden_units_ == "linear"
    assert_allclose(other.impute(KNOWN), model.impute(SPARSE), atol=1e-6)


def test_a_weight_is_a_repeated_row():
    counts = np.random.default_rng(0).integers(3, size=len(KNOWN))
    weighted = RestrictedBoltzmannMachine(random_state=0).fit(KNOWN, sample_weight=counts)
    repeated = RestrictedBoltzmannMachine(random_state=0).fit(KNOWN.repeat(counts, axis=0))
    assert_allclose(weighted.impute(KNOWN), repeated.impute(KNOWN), atol=1e-6)


@pytest.mark.parametrize("hidden_units", ["auto", "bernoulli"])
def test_chosen_cells_and_top_columns_agree_with_impute(hidden_units):
    model = RestrictedBoltzmannMachine(
        4, hidden_units=hidden_units, missing_values=0, n_iter=5, random_state=0
    )
    filled = model.fit(SPARSE[:, :-1]).impute(X := SPARSE[:60, :-1])
    rows, columns = np.random.default_rng(0).integers(60, size=(2, 200))
    assert_allclose(model.impute_cells(X, rows, columns), filled[rows, columns])
    unknown, top = np.where(X.toarray() == 0, filled, -np.inf), model.top_columns(X, 5)
    assert_allclose(np.take_along_axis(unknown, top, 1), -np.sort(-unknown)[:, :5])
    assert_array_equal((model.top_columns(X, 79) < 0).sum(axis=1), np.diff(X.indptr))
    with pytest.raises(ValueError, match="columns must hold"):
        model.impute_cells(X, [0], [79])


def test_a_sparse_matrix_is_never_made_dense(monkeypatch):
    monkeypatch.setattr(sparse.csr_array, "toarray", None)
    model = RestrictedBoltzmannMachine(missing_values=0, n_iter=2).fit(SPARSE)
    assert model.transform(SPARSE).shape == (500, 256)
    assert 1 <= model.impute_cells(SPARSE, [3], [79])[0] <= 5


def test_samples_are_ratings(model):
    samples = model.sample(3000)
    assert set(np.unique(samples)) == set(np.unique(model.gibbs(SPARSE, 2))) == {1, 2, 3, 4, 5}
    assert np.corrcoef(np.corrcoef(samples.T).ravel(), np.corrcoef(TRUTH.T).ravel())[0, 1] > 0.8
    assert np.isnan(model.sample(500, missing=True)).mean() == pytest.approx(0.8, abs=0.02)


def test_columns_on_different_scales_are_not_ratings():
    X = KNOWN[:100, :30] * 10.0 ** (np.arange(30) % 4)
    assert RestrictedBoltzmannMachine(4, n_iter=1).fit(X).hidden_units_ == "rectified"


def test_a_stream_of_ratings_is_refused(model):
    with pytest.raises(ValueError, match="all rows at once"):
        model.partial_fit(SPARSE)
