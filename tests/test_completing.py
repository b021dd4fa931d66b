"""Conditions, missing cells in samples, cell distributions and pooled categories."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import DIRECTED, UNDIRECTED, animals, quick, tiny, with_holes
from numpy.testing import assert_allclose
from reference import COLUMN_SETS

from skbm import NADE, RestrictedBoltzmannMachine, SigmoidBeliefNetwork

KINDS = [NADE, RestrictedBoltzmannMachine, SigmoidBeliefNetwork]


def brief(kind, n_iter=60):
    return kind(16, n_iter=n_iter, random_state=0)


@pytest.fixture(scope="module", params=KINDS)
def model(request):
    return brief(request.param).fit(animals())


def test_ranges_and_sets_give_the_models_own_conditional(model):
    free = model.sample(12_000, random_state=1)
    wanted = free[free["species"].isin(["cat", "hen"]) & (free["mass"] >= 3)]
    drawn = model.sample(2000, given={"species": {"cat", "hen"}, "mass": (3, None)})
    assert len(drawn) == 2000
    assert set(drawn["species"]) == {"cat", "hen"}
    assert drawn["mass"].min() >= 3
    assert (drawn["species"] == "hen").mean() == pytest.approx(
        (wanted["species"] == "hen").mean(), abs=0.025
    )
    assert drawn["days"].mean() == pytest.approx(wanted["days"].mean(), abs=7)


@pytest.mark.parametrize("n_rows", [3, 40])
def test_each_of_several_given_rows_gets_its_own_samples(model, n_rows):
    given = animals(n_rows, seed=4)[["species", "days"]]
    n_each = 2400 // n_rows
    drawn = model.sample(n_each, given=given)
    repeated = given.loc[given.index.repeat(n_each)].reset_index(drop=True)
    pd.testing.assert_frame_equal(drawn[["species", "days"]], repeated)
    masses, chances = model.cell_distribution(given.reindex(columns=drawn.columns), "mass")
    expected = pd.Series(chances @ (masses > 12)).groupby(given["species"]).mean()
    assert expected["dog"] - expected["hen"] > 0.4
    assert_allclose((drawn["mass"] > 12).groupby(drawn["species"]).mean(), expected, atol=0.05)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"mass": (500, 600)}, "fit saw values from"),
        ({"mass": (1, 2, 3)}, "A range is"),
        ({"species": {"cat", "yak"}}, "never saw"),
        ({"species": set()}, "empty set"),
        ({"days": (300.2, 300.4)}, "Only 0 of"),
    ],
)
def test_conditions_that_cannot_be_met_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        brief(NADE, 2).fit(animals()).sample(5, given=given)


@pytest.mark.parametrize("kind", KINDS[:2])
@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas, np.asarray]
)
def test_samples_lack_cells_as_the_data_does(kind, convert):
    frame, rng = animals(1500).astype({"days": "Int64"}), np.random.default_rng(5)
    frame.loc[(frame["species"] == "dog") & (rng.random(1500) < 0.5), "mass"] = np.nan
    frame.loc[rng.random(1500) < 0.2, ["days", "lays", "size"]] = None
    model = brief(kind, 20).fit(convert(frame))
    whole, holed = (
        pd.DataFrame(rows.to_pandas() if hasattr(rows, "to_pandas") else rows).set_axis(
            frame.columns, axis=1
        )
        for rows in (model.sample(50), model.sample(4000, missing=True))
    )
    assert whole.notna().all(axis=None)
    assert_allclose(holed.isna().mean(), frame.isna().mean(), atol=0.04)
    assert holed["days"].isna().equals(holed["size"].isna())
    assert set(holed["species"][holed["mass"].isna()]) == {"dog"}


def test_given_cells_are_never_blanked():
    model = brief(NADE, 2).fit(with_holes(animals(), 0.4))
    drawn = model.sample(200, given={"species": "cat", "mass": (0, 30)}, missing=True)
    assert drawn.columns[drawn.isna().any()].tolist() == ["days", "barks", "lays", "size"]


@pytest.mark.parametrize("layout", [*UNDIRECTED, *DIRECTED])
@pytest.mark.parametrize("columns", COLUMN_SETS)
def test_a_cell_distribution_is_the_ratio_of_likelihoods(layout, columns):
    model = tiny(layout, columns)[1]
    row = model.sample(1)
    row[0, -1] = np.nan
    for at in range(row.shape[1]):
        values, (probabilities,) = model.cell_distribution(row, at)
        rows = row.repeat(len(values), axis=0)
        rows[:, at] = values
        mass = np.exp(model.score_samples(rows))
        is_sampled = "gaussian" in model.visible_units_ and layout in DIRECTED[2:]
        assert_allclose(
            probabilities.cumsum(), mass.cumsum() / mass.sum(), atol=0.15 if is_sampled else 1e-6
        )


def test_a_cell_distribution_agrees_with_fills_and_draws(model):
    row = animals(1).assign(mass=np.nan)
    cell, drawn = model.cell_distribution(row, "mass"), model.sample(4000, given=row)["mass"]
    assert cell.mean()[0] == pytest.approx(drawn.mean(), abs=0.1 * drawn.std())
    assert cell.std()[0] == pytest.approx(drawn.std(), rel=0.15)
    assert np.mean(drawn <= cell.quantile(0.3)[0]) == pytest.approx(0.3, abs=0.05)
    rows = animals(30, seed=2)
    labels = model.cell_distribution(rows, "species")
    assert labels.mode().tolist() == model.impute(rows.assign(species=None))["species"].tolist()
    with pytest.raises(ValueError, match="holds labels"):
        labels.mean()


def towns(n_rows, seed):
    rng, shares = np.random.default_rng(seed), 1 / np.arange(1, 3001)
    ranks = rng.choice(3000, n_rows, p=shares / shares.sum())
    return pd.DataFrame({"town": [f"t{rank}" for rank in ranks], "is_large": ranks < 5})


@pytest.mark.parametrize("kind", KINDS[:2])
def test_thousands_of_levels_are_pooled_and_come_back(kind):
    frame = towns(8000, 0)
    model = pickle.loads(pickle.dumps(kind(8, n_iter=5, random_state=0).fit(frame)))
    assert len(model.categories_[0]) <= 251 < 1000 < len(model.pooled_categories_[0])
    every = pd.merge(
        frame[["town"]].drop_duplicates(), pd.Series([True, False], name="is_large"), how="cross"
    )
    assert np.exp(model.score_samples(every)).sum() == pytest.approx(1, abs=0.02)
    drawn, pooled = model.sample(8000)["town"], model.pooled_categories_[0]
    assert drawn.nunique() > 1000
    assert drawn.isin(pooled).mean() == pytest.approx(frame["town"].isin(pooled).mean(), abs=0.04)
    assert model.impute(frame[:50].assign(town=None))["town"].isin(pooled).sum() == 0


def test_a_stream_adds_new_levels_to_the_pool():
    first, second = towns(6000, 0), towns(6000, 1)
    model = quick(RestrictedBoltzmannMachine, n_iter=1).fit(first)
    kept = model.categories_[0]
    model.partial_fit(second)
    assert model.categories_[0] == kept
    assert {*kept, *model.pooled_categories_[0]} == {*first["town"], *second["town"]}
