"""The imputer's indicators and multiple imputation, and the outlier detector."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import animals, with_holes
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import roc_auc_score

from skbm import NADE, BoltzmannImputer, BoltzmannOutlierDetector, RestrictedBoltzmannMachine


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, np.asarray, sparse.csr_array])
def test_indicators_follow_the_columns_that_were_incomplete_in_fit(convert):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), columns=list("abc"))
    frame.loc[::5, "b"] = np.nan
    imputer = BoltzmannImputer(NADE(4, n_iter=1), add_indicator=True).fit(convert(frame))
    frame.loc[::2, "c"] = np.nan
    filled = imputer.transform(convert(frame))
    cells = filled.toarray() if sparse.issparse(filled) else np.asarray(filled, float)
    assert np.isfinite(cells).all()
    assert_array_equal(cells[:, 3:], frame[["b"]].isna())
    assert imputer.get_feature_names_out(list("abc"))[3:].tolist() == ["missingindicator_b"]


def test_multiple_imputations_vary_as_the_posterior_of_the_mean_does():
    X = np.random.default_rng(0).normal(size=(400, 2))
    X[40:, 1] = np.nan
    model = NADE(4, n_iter=20)
    means = [
        BoltzmannImputer(model, sample_posterior=True, random_state=seed)
        .fit_transform(X)[40:, 1]
        .mean()
        for seed in range(60)
    ]
    # Under fixed parameters, only the second term would be left: a third of the whole.
    expected = np.nanstd(X[:, 1]) * np.sqrt(1 / 40 + 1 / 360)
    assert np.std(means) == pytest.approx(expected, rel=0.3)


def test_missing_values_names_another_marker():
    X = np.random.default_rng(0).integers(1, 9, (60, 3))
    X[::4, 0] = -1
    marked = BoltzmannImputer(missing_values=-1, random_state=0).fit_transform(X)
    assert_allclose(
        marked, BoltzmannImputer(random_state=0).fit_transform(np.where(X < 0, np.nan, X))
    )


@pytest.fixture(scope="module", params=[None, RestrictedBoltzmannMachine(32)], ids=["NADE", "RBM"])
def detector(request):
    return BoltzmannOutlierDetector(request.param, random_state=0).fit(
        with_holes(animals(800), 0.05)
    )


@pytest.mark.parametrize(
    ("column", "value"), [("mass", 20.0), ("days", 2000), ("lays", "yes"), ("species", "yak")]
)
def test_an_odd_cell_is_found_and_named(detector, column, value):
    cats = animals(600, seed=1).query("species == 'cat'")
    rows = pd.concat([cats[:30].assign(**{column: value}), cats[30:]])
    assert roc_auc_score(np.arange(len(rows)) >= 30, detector.score_samples(rows)) > 0.95
    blamed = detector.score_cells(rows[:30]).argmin(axis=1)
    assert (rows.columns[blamed] == column).mean() > 0.9
    assert (detector.predict(rows[:30]) == -1).mean() > 0.9


def test_missing_cells_do_not_make_a_row_look_normal(detector):
    rows = animals(1000, seed=2)
    rows.loc[:199, "mass"] = np.nan
    scores = detector.score_samples(rows)
    assert np.mean(np.argsort(-scores)[:200] < 200) < 0.3
    assert (detector.score_cells(rows)[:200, 1] == 0).all()
    assert (detector.predict(rows)[:200] == 1).mean() > 0.85


def test_scores_do_not_depend_on_the_units_of_a_column_or_on_an_identifier():
    frame = animals(300)
    other = frame.assign(mass=frame["mass"] * 1000, name=[f"animal {at}" for at in range(300)])
    scores = [
        BoltzmannOutlierDetector(NADE(8, n_iter=20), random_state=0).fit(rows).score_samples(rows)
        for rows in (frame, other)
    ]
    assert_allclose(*scores, atol=0.02)


def test_the_ranking_by_likelihood_does_not_depend_on_the_units_of_a_column_with_a_point_mass():
    rng = np.random.default_rng(0)
    X = np.c_[rng.exponential(size=300) * (rng.random(300) < 0.5), rng.normal(size=300)]
    one, other = (
        RestrictedBoltzmannMachine(4, n_iter=3, random_state=0).fit(rows).free_energy(rows)
        for rows in (X, X * [1024, 1])
    )
    assert_allclose(other - one, np.log(1024), atol=1e-3)
