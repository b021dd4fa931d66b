"""pandas, polars and Arrow tables go in, and come back as they were."""

import pickle
import tracemalloc
from datetime import date, timedelta
from decimal import Decimal

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skbm import BoltzmannImputer, RestrictedBoltzmannMachine, SigmoidBeliefNetwork

N = 60
NOISE = np.random.default_rng(0).normal(size=N)
WORDS, COUNTS = ["b", "a", None] * 20, [3, 90, 7, None] * 15
FLAGS, LARGE = [True, False, None] * 20, [2**62 + 1, 2**62 + 2, None] * 20
PRICES = [Decimal("1.25"), Decimal("9.99"), Decimal("-9.50"), None] * 15
ARROW = {
    "string": pa.array(WORDS),
    "large string": pa.array(WORDS, pa.large_string()),
    "uint8": pa.array(COUNTS, pa.uint8()),
    "float32": pa.array(COUNTS, pa.float32()),
    "bool": pa.array(FLAGS),
    "decimal": pa.array(PRICES, pa.decimal128(3, 2)),
    "large": pa.array(LARGE),
    "uint64": pa.array([2**64 - 1, 2**64 - 2, None] * 20, pa.uint64()),
    "dictionary": pa.DictionaryArray.from_arrays(
        pa.array([2, 0, None] * 20, pa.int8()), ["z", "unused", "a"], ordered=True
    ),
    "integer dictionary": pa.array(COUNTS).dictionary_encode(),
    "chunks": pa.chunked_array([pa.array(WORDS[:1]), pa.array(WORDS[1:])]).dictionary_encode(),
}
PANDAS = {
    "object": pd.Series(WORDS, dtype=object),
    "object bool": pd.Series(FLAGS, dtype=object),
    "string": pd.Series(WORDS, dtype="string[python]"),
    "Int8": pd.Series(COUNTS, dtype="Int8"),
    "Float32": pd.Series(COUNTS, dtype="Float32"),
    "boolean": pd.Series(FLAGS, dtype="boolean"),
    "large": pd.Series(LARGE, dtype="Int64"),
    "sparse": pd.Series(COUNTS, dtype=float).astype("Sparse[float]"),
    "sparse zeros": pd.Series([0, 2, 5, None] * 15).astype(pd.SparseDtype(float, 0)),
    "ordered": pd.Series(WORDS, dtype=pd.CategoricalDtype(["b", "unused", "a"], True)),
    "integer categories": pd.Series(pd.Categorical(COUNTS)),
    "large categories": pd.Series(pd.Categorical.from_codes([0, 1, -1] * 20, LARGE[:2])),
    "intervals": pd.cut(pd.Series(COUNTS), [0, 5, 50, 100]),
    "date categories": pd.to_datetime(pd.Series(["2020", "2021", None] * 20)).astype("category"),
} | {f"arrow {k}": pd.Series(pd.arrays.ArrowExtensionArray(v)) for k, v in ARROW.items()}
POLARS = {
    "string": pl.Series(WORDS),
    "object": pl.Series(WORDS, dtype=pl.Object),
    "categorical": pl.Series(WORDS, dtype=pl.Categorical),
    "enum": pl.Series(WORDS, dtype=pl.Enum(["b", "unused", "a"])),
    "uint8": pl.Series(COUNTS, dtype=pl.UInt8),
    "float32": pl.Series(COUNTS, dtype=pl.Float32),
    "bool": pl.Series(FLAGS),
    "decimal": pl.Series(PRICES, dtype=pl.Decimal(3, 2)),
    "large": pl.Series(LARGE),
}
MAKERS = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
every_library = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


def rbm(**params):
    return RestrictedBoltzmannMachine(3, n_iter=2, early_stopping=False, random_state=0, **params)


def cells(frame, name="x"):
    column = frame[name]
    values = column.to_pylist() if isinstance(frame, pa.Table) else column.to_list()
    return [None if pd.isna(value) else value for value in values]


def dtypes(frame):
    return frame.schema.types if isinstance(frame, pa.Table) else list(frame.dtypes)


@pytest.mark.parametrize(
    ("make", "column"),
    [
        pytest.param(MAKERS[library], column, id=f"{library} {name}")
        for library, columns in zip(MAKERS, (PANDAS, POLARS, ARROW), strict=True)
        for name, column in columns.items()
    ],
)
def test_a_column_keeps_its_dtype_and_its_values(make, column):
    frame = make({"x": column, "noise": NOISE})
    saved = pickle.dumps(rbm().fit(frame))
    assert not any(name in saved for name in (b"pandas.", b"polars.", b"pyarrow.", b"narwhals"))
    model = pickle.loads(saved)
    filled, samples = model.impute(frame), model.sample(200)
    for result in (filled, samples, model.impute(frame[2:4])):
        assert type(result) is type(frame)
        assert dtypes(result) == dtypes(frame)
        assert None not in cells(result)
        if model.categories_[0]:
            assert set(cells(result)) <= set(cells(frame))
    assert all(old in (None, new) for old, new in zip(cells(frame), cells(filled), strict=True))
    assert len(set(cells(samples))) > 1
    assert None in cells(frame)


def test_an_arrow_dictionary_keeps_its_order_and_unused_entries():
    table = pa.table({"x": ARROW["dictionary"]})
    model = rbm().fit(table)
    for result in (model.impute(table), model.sample(1)):
        assert result["x"].chunk(0).dictionary.to_pylist() == ["z", "unused", "a"]


@pytest.mark.parametrize("other", [NOISE, WORDS], ids=["numbers", "text"])
@pytest.mark.parametrize(
    "names",
    [[7, 3], pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]), pd.date_range("2020", periods=2)],
)
def test_pandas_keeps_any_names_and_index(names, other):
    frame = pd.DataFrame({"a": COUNTS, "b": other}).set_axis(names, axis=1)
    frame.index = pd.Index([5, 5, 1] * 20, name="key")
    model = rbm().fit(frame)
    pd.testing.assert_frame_equal(model.impute(frame).mask(frame.isna(), frame), frame)
    assert model.impute(frame).notna().all(axis=None)
    assert model.sample(2).columns.equals(frame.columns)


@every_library
def test_a_frame_is_filled_at_about_the_memory_of_an_array(make):
    X = np.random.default_rng(0).normal(size=(2000, 100))
    X[::2, ::2] = np.nan
    peaks = []
    for data in (X, make({str(at): column for at, column in enumerate(X.T)})):
        model = SigmoidBeliefNetwork(2, n_iter=1, random_state=0).fit(data[:50])
        tracemalloc.start()
        model.impute(data)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 2 * X.nbytes


@every_library
@pytest.mark.parametrize(
    ("first", "later"),
    [
        (np.zeros(N, int), NOISE / 10 + 0.2),
        (np.arange(N, dtype="int8"), np.arange(N) * 100),
        (NOISE > 0, np.arange(N)),
        (NOISE.astype("float32"), NOISE),
        (np.full(N, np.nan), ["a", "b"] * 30),
    ],
)
def test_later_data_widens_a_column_and_never_narrows_it(make, first, later):
    first, later = (make({"x": column, "noise": NOISE}) for column in (first, later))
    streamed = rbm().partial_fit(first).partial_fit(later).partial_fit(first)
    for model in (streamed, rbm(warm_start=True).fit(first).fit(later)):
        assert dtypes(model.sample(5)) == dtypes(later)


def test_later_data_adds_categories():
    first, later = (pd.DataFrame({"x": pd.Categorical([*pair] * 30)}) for pair in ("ba", "bc"))
    model = rbm().partial_fit(first).partial_fit(later)
    assert model.sample(1)["x"].cat.categories.tolist() == ["a", "b", "c"]


@every_library
def test_case_and_outer_spaces_do_not_make_a_new_label(make):
    model = rbm().fit(make({"x": ["red", "ab", "AB"] * 20}))
    with pytest.warns(UserWarning, match="Column 'x' has only labels that fit never saw"):
        unseen = model.score_samples(make({"x": ["green"]}))
    known = model.score_samples(make({"x": ["red", "AB"]}))
    assert_allclose(model.score_samples(make({"x": [" RED ", "AB", "Ab"]})), [*known, *unseen])
    assert cells(model.impute(make({"x": ["Red", None]})))[0] == "Red"
    model.partial_fit(make({"x": ["Red", "blue"]}))
    assert model.categories_ == [["AB", "ab", "blue", "red"]]


@pytest.mark.parametrize("form", ["{} %", "{},25", "${}", "{},000.50"])
def test_numbers_typed_as_text_are_refused_with_an_example(form):
    frame = pd.DataFrame({"x": [form.format(n % 12) for n in range(N)]})
    for estimator in (rbm(), BoltzmannImputer(rbm())):
        with pytest.raises(ValueError, match="'x' holds numbers stored as text, written like"):
            estimator.fit(frame)


@every_library
def test_labels_that_are_digits_may_come_back_as_numbers(make):
    model = rbm().fit(make({"x": ["1", "2", "3+", "3+", "3+"] * 12}))
    assert cells(model.impute(make({"x": [2, None]}))) == ["2", "3+"]


def test_a_mark_for_missing_cells_is_named():
    numbers = pd.DataFrame({"x": np.arange(N) % 12, "noise": NOISE})
    marked = numbers.astype({"x": str}).replace("3", "n/a")
    for method in (rbm().fit, rbm().fit(numbers).transform, rbm().fit(numbers).partial_fit):
        with pytest.raises(ValueError, match="n/a") as error:
            method(marked)
        assert "numbers stored as text" in str(error.value)
    assert len(rbm().fit(numbers.astype({"x": str})).categories_[0]) == 12


@every_library
@pytest.mark.parametrize(
    "cell",
    [
        lambda n: f"customer {n}",
        lambda n: f"{n:08}",
        lambda n: date(2020, 1, 1) + timedelta(n),
        lambda n: f"2020-01-{n % 9 + 10}",
        timedelta,
    ],
)
def test_the_imputer_hands_back_what_it_cannot_model(make, cell):
    frame = make({"x": [None, *map(cell, range(1, N))], "count": COUNTS, "word": WORDS})
    imputer = BoltzmannImputer(rbm(visible_units={1: "categorical"})).fit(frame)
    filled = imputer.transform(frame)
    assert cells(filled) == cells(frame)
    assert dtypes(filled) == dtypes(frame)
    assert set(cells(filled, "count")) == {3, 7, 90}
    assert imputer.get_feature_names_out().tolist() == ["x", "count", "word"]


def test_the_imputer_hands_back_identifiers_in_a_list():
    rows = [[f"row {n}", count] for n, count in enumerate(COUNTS)]
    filled = BoltzmannImputer(rbm()).fit_transform(rows)
    assert filled[:, 0].tolist() == [row[0] for row in rows]
    assert np.isfinite(filled[:, 1].astype(float)).all()


@every_library
@pytest.mark.parametrize("column", [np.arange(N) + 1900, 2**62 + np.arange(N) % 3])
def test_a_frame_and_its_array_agree(make, column):
    frame = make({"x": column, "y": np.arange(N) % 2})
    array = nw.from_native(frame).to_numpy()
    assert_allclose(rbm().fit_transform(frame), rbm().fit_transform(array), atol=1e-6)
    assert len(set(rbm().fit(array).sample(100)[:, 0])) >= 3


@pytest.mark.parametrize(
    ("make", "empty"),
    [
        (pd.DataFrame, pd.Series([None] * N, dtype="string")),
        (pd.DataFrame, pd.Categorical([None] * N, ["a", "b"])),
        (pl.DataFrame, pl.Series([None] * N, dtype=pl.String)),
        (pl.DataFrame, pl.Series([None] * N, dtype=pl.Enum(["a"]))),
        (pa.table, pa.nulls(N, pa.string())),
    ],
)
def test_a_text_column_that_fit_saw_empty_stays_empty(make, empty):
    frame = make({"x": empty, "noise": NOISE})
    model = rbm().fit(frame)
    for result in (model.impute(frame), model.sample(N)):
        assert cells(result) == [None] * N
        assert dtypes(result) == dtypes(frame)
    assert cells(model.impute(make({"x": WORDS, "noise": NOISE}))) == WORDS


def test_draws_are_fresh_on_each_call_and_repeat_after_a_new_fit():
    X, row = NOISE.reshape(-1, 2), [[0.0, np.nan]]
    imputer = BoltzmannImputer(rbm(), sample_posterior=True)
    runs = [[imputer.transform(row)[0, 1] for _ in range(3)] for _ in map(imputer.fit, (X, X))]
    assert runs[0] == runs[1]
    assert len(set(runs[0])) == 3
    model = imputer.estimator_
    assert_array_equal(*(model.impute(row, draw=True, random_state=1) for _ in range(2)))
