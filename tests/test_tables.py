"""Frames with text, categories and holes."""

import io
import itertools
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
import reference
from helpers import ESTIMATORS, animals, clustered_numbers, quick, with_holes
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skbm import BoltzmannImputer, RestrictedBoltzmannMachine, SigmoidBeliefNetwork

every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS)


def rbm(**params):
    return quick(RestrictedBoltzmannMachine, **{"n_iter": 100, **params})


@cache
def fitted_with_holes(estimator):
    params = (
        {"n_iter": 800}
        if estimator is SigmoidBeliefNetwork
        else {"n_components": 64, "n_iter": 200}
    )
    return estimator(random_state=0, **params).fit(with_holes(animals()))


@every_estimator
def test_samples_come_back_as_a_frame_like_the_data(estimator):
    frame = with_holes(animals())
    model = fitted_with_holes(estimator)
    kinds = ["categorical", "ordered", "ordered", "bernoulli", "categorical", "categorical"]
    assert model.visible_units_.tolist() == kinds
    samples = model.sample(1000)
    assert samples.dtypes.equals(frame.dtypes)
    assert samples.notna().all(axis=None)
    assert set(samples["species"]) == {"cat", "dog", "hen"}
    assert ((samples["species"] == "hen") == (samples["lays"] == "yes")).mean() > 0.93
    dogs = model.sample(200, given={"species": "dog"})
    assert (dogs["species"] == "dog").all()
    assert dogs["mass"].median() == pytest.approx(20, abs=2.5)


@every_estimator
def test_imputation_fills_holes_and_nothing_else(estimator):
    complete = animals().set_axis(np.arange(400)[::-1] * 3)
    frame = with_holes(complete)
    filled = fitted_with_holes(estimator).impute(frame)
    assert filled.dtypes.equals(frame.dtypes)
    assert filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(filled.mask(frame.isna()), frame)
    assert (filled["species"] == complete["species"])[frame["species"].isna()].mean() > 0.9
    assert (filled["mass"] - complete["mass"])[frame["mass"].isna()].abs().mean() < 2


@pytest.mark.parametrize("form", ["pandas csv", "polars csv", "objects", "strings", "categories"])
def test_every_form_of_a_table_gives_the_same_model(form):
    frame = with_holes(animals())
    csv = io.StringIO(frame.to_csv(index=False))
    other = {
        "pandas csv": lambda: pd.read_csv(csv),
        "polars csv": lambda: pl.read_csv(csv),
        "objects": lambda: frame.to_numpy(dtype=object, na_value=None),
        "strings": lambda: frame.astype({"species": "string", "size": "string"}),
        "categories": lambda: frame.astype({"species": "category", "lays": "category"}),
    }[form]()
    model = rbm(n_iter=10).fit(other)
    assert_allclose(model.transform(other), rbm(n_iter=10).fit_transform(frame), atol=1e-4)
    for result in (model.sample(5), model.impute(other)):
        assert type(result) is type(other)
        assert not pd.isna(np.asarray(result)).any()
        assert type(np.asarray(result)[0, 3]) is bool
        if form != "objects":
            assert list(result.dtypes) == list(other.dtypes)


def test_polars_keeps_enums_and_small_integers():
    frame = pl.read_csv(io.StringIO(with_holes(animals()).to_csv(index=False))).cast(
        {"size": pl.Enum(["small", "big"]), "species": pl.Categorical, "days": pl.UInt16}
    )
    model = rbm().fit(frame)
    assert model.sample(300).schema == frame.schema
    assert model.impute(frame).schema == frame.schema


def test_given_takes_a_series_a_frame_or_a_list():
    frame = with_holes(animals())
    model, row = rbm().fit(frame), frame[frame["mass"].isna()].iloc[:1]
    expected = model.sample(4, given=row)
    for given in (row.iloc[0], row.iloc[0].tolist(), row[row.columns[::-1]]):
        pd.testing.assert_frame_equal(model.sample(4, given=given), expected)
    with pytest.raises(ValueError, match=r"'species'.*never saw"):
        model.sample(given={"species": "yak"})


def test_a_row_whose_text_cell_is_missing_is_filled_with_text():
    frame = animals()
    row = frame[frame["species"] == "hen"].iloc[:1].assign(species=np.nan)
    assert rbm().fit(frame).impute(row)["species"].tolist() == ["hen"]


@every_estimator
def test_an_unseen_category_scores_below_every_seen_one(estimator):
    frame = animals()
    model, rows = quick(estimator).fit(frame), frame[:30]
    seen = [model.score_samples(rows.assign(species=name)) for name in ("cat", "dog", "hen")]
    assert (model.score_samples(rows.assign(species="yak")) < np.min(seen, axis=0)).all()
    assert_allclose(
        model.transform(rows.assign(species="yak")), model.transform(rows.assign(species=None))
    )


def test_a_category_in_one_fold_only_does_not_break_cross_validation():
    frame = animals()
    frame.loc[0, "species"] = "yak"
    assert np.isfinite(cross_val_score(rbm(n_iter=5), frame, cv=3, error_score="raise")).all()


def test_a_declared_one_hot_block_is_one_variable():
    frame = animals()
    encoder = OneHotEncoder(sparse_output=False, handle_unknown="ignore")
    X = np.column_stack([encoder.fit_transform(frame[["species"]]), frame["mass"]])
    model = rbm(visible_units={(0, 1, 2): "categorical"}, n_gibbs_steps=5).fit(X)
    assert (model.sample(500)[:, :3].sum(axis=1) == 1).all()
    as_text = rbm(n_gibbs_steps=5).fit(frame[["species", "mass"]]).score(frame[["species", "mass"]])
    assert model.score(X) == pytest.approx(as_text, abs=0.2)
    assert model.score([[0, 0, 0, 4]]) < model.score_samples(np.c_[np.eye(3), [4] * 3]).min()
    assert model.impute([[np.nan, np.nan, np.nan, 20]]).tolist() == [[0, 1, 0, 20]]
    with pytest.raises(ValueError, match="one-hot"):
        model.transform([[1, 1, 0, 4]])
    with pytest.raises(ValueError, match="single 1"):
        rbm(visible_units={(0, 1): "categorical"}).fit(X)


def test_numbers_can_be_declared_categorical():
    X = np.random.default_rng(0).choice([2, 5, 11], size=(300, 2), p=[0.6, 0.3, 0.1])
    model = rbm(visible_units="categorical").fit(X)
    assert model.categories_ == [[2, 5, 11]] * 2
    assert np.exp(model.score([[11, np.nan]])) == pytest.approx((X[:, 0] == 11).mean(), abs=0.02)


@every_estimator
def test_a_first_chunk_may_lack_values(estimator):
    frame = animals(1200).assign(litter=lambda f: np.where(f["species"] == "cat", 0, f["days"] % 9))
    model = quick(estimator).partial_fit(frame[frame["species"] == "cat"][:50])
    for start in list(range(0, 1200, 200)) * 25:
        model.partial_fit(frame[start : start + 200])
    assert model.categories_[0] == ["cat", "dog", "hen"]
    assert model.visible_units_[[3, 6]].tolist() == ["bernoulli", "ordered"]
    filled = model.impute(frame.assign(species=None)[:200])
    assert (filled["species"] == frame["species"][:200]).mean() > 0.9


def test_a_first_chunk_may_cover_a_sliver_of_a_column():
    X = clustered_numbers()[0]
    model = rbm().partial_fit(X[X[:, 0].argsort()[290:310]])
    for _ in range(60):
        model.partial_fit(X)
    assert_allclose(model.sample(2000).std(axis=0), X.std(axis=0), rtol=0.25)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"user{number}" for number in range(400)], "identifier or free text"),
        (pd.date_range("2020-01-01", periods=400), "dates"),
        (pd.date_range("2020-01-01", periods=400).date, "dates"),
        ([f"2020-01-{day % 28 + 1:02}" for day in range(400)], "dates"),
        (["?", *map(str, np.arange(399) % 50)], r"numbers stored as text, beside \['\?'\]"),
    ],
)
def test_columns_that_cannot_be_modelled_are_refused_by_name(values, message):
    with pytest.raises(ValueError, match=f"Column 'extra' .*{message}"):
        rbm().fit(animals().assign(extra=values))


@every_estimator
def test_training_marginalises_holes(estimator):
    """Filling holes with means would shrink the spread and the correlations."""
    X = clustered_numbers(1500)[0]
    holed = np.where(np.random.default_rng(0).random(X.shape) < 0.5, np.nan, X)
    layers = (8, 8) if estimator is SigmoidBeliefNetwork else 8
    samples = quick(estimator, layers, n_iter=150).fit(holed).sample(4000)
    assert_allclose(samples.std(axis=0), X.std(axis=0), rtol=0.15)
    assert_allclose(np.corrcoef(samples.T), np.corrcoef(X.T), atol=0.17)


def test_the_imputer_stands_in_a_pipeline():
    X, y = clustered_numbers()
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
    pipeline = make_pipeline(BoltzmannImputer(rbm()), LogisticRegression())
    assert cross_val_score(pipeline, X, y, cv=2).mean() > 0.93
    draws = [
        BoltzmannImputer(rbm(n_iter=2), sample_posterior=True, random_state=seed) for seed in (0, 1)
    ]
    assert_array_equal(draws[0].fit_transform(X) != draws[1].fit_transform(X), np.isnan(X))


def test_discrete_holes_are_exact_wherever_they_lie_under_a_wide_hidden_layer():
    columns = [3, "spin", 2, "bernoulli", 3]
    truth = reference.Machine.random(columns, 3, lateral=False)
    # Idle units make the hidden layer too wide to list, and change no probability.
    model = RestrictedBoltzmannMachine.from_parameters(
        np.vstack([truth.W.T, np.zeros((30, len(truth.a)))]),
        truth.a,
        np.append(truth.b, np.zeros(30)),
        **reference.column_arguments(columns),
    )
    patterns = np.array(list(itertools.product([False, True], repeat=5)))
    rows = np.where(patterns, np.nan, truth.draw(32, np.random.default_rng(0)))
    assert_allclose(model.score_samples(rows), list(map(truth.log_marginal, rows)), atol=1e-9)
