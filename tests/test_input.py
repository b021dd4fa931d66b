"""The same data in another form gives the same result; bad input names its cause."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import ESTIMATORS, clustered_bits, clustered_numbers, quick
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.preprocessing import StandardScaler

from skbm import BoltzmannMachine, RestrictedBoltzmannMachine, SigmoidBeliefNetwork

every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS)
BITS, NUMBERS = clustered_bits()[0], clustered_numbers()[0]


def rbm(**params):
    return quick(RestrictedBoltzmannMachine, **params)


def split_entries(X):
    """A CSR matrix that stores each value as two halves."""
    half = sparse.csr_matrix(X / 2)
    return sparse.csr_matrix(
        (half.data.repeat(2), half.indices.repeat(2), 2 * half.indptr), X.shape
    )


FORMS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "objects": lambda X: X.astype(object),
    "uint8": lambda X: X.astype(np.uint8),
    "float32": lambda X: X.astype(np.float32),
    "csr": sparse.csr_array,
    "coo": sparse.coo_matrix,
    "duplicate entries": split_entries,
    "pandas": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X).astype("Int64"),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("X", [BITS, (3 * NUMBERS).round().clip(0)], ids=["bits", "counts"])
def test_containers_and_dtypes(form, X):
    clean, other = rbm().fit(X), rbm().fit(FORMS[form](X))
    assert_allclose(other.transform(FORMS[form](X)), clean.transform(X), atol=1e-3)
    assert_allclose(other.score_samples(FORMS[form](X)), clean.score_samples(X), atol=1e-2)


@pytest.mark.parametrize(("off", "on"), [(1, 2), (0, 255), (False, True), (0.1, 0.7)])
def test_any_two_values_are_a_binary_column(off, on):
    X = np.where(BITS, on, off)
    model = rbm().fit(X)
    assert_allclose(model.score_samples(X), rbm().fit(BITS).score_samples(BITS), atol=1e-6)
    assert set(model.sample(50).ravel()) == {off, on}


@every_estimator
def test_scales_that_differ_by_a_billion(estimator):
    scales = np.array([1e-4, 1, 1e5, 2.5, 1e3])
    scaled = NUMBERS * scales + [0, 1e6, 0, -3, 0]
    clean, other = quick(estimator).fit(NUMBERS), quick(estimator).fit(scaled)
    assert_allclose(other.transform(scaled), clean.transform(NUMBERS), atol=0.02)
    assert other.score(scaled) + np.log(scales).sum() == pytest.approx(
        clean.score(NUMBERS), abs=0.02
    )


@every_estimator
def test_weights_are_repeated_rows(estimator):
    counts = np.random.default_rng(0).integers(4, size=len(NUMBERS))
    weighted = quick(estimator).fit(NUMBERS, sample_weight=counts)
    repeated = quick(estimator).fit(NUMBERS.repeat(counts, axis=0))
    assert_array_equal(weighted.transform(NUMBERS), repeated.transform(NUMBERS))


@pytest.mark.parametrize("total", [1, 1e8])
def test_the_total_weight_neither_starves_nor_stalls(total):
    weighted = rbm(n_iter="auto").fit(BITS, sample_weight=np.full(len(BITS), total / len(BITS)))
    plain = rbm(n_iter="auto").fit(BITS)
    assert weighted.n_iter_ == pytest.approx(plain.n_iter_, rel=0.5)
    assert weighted.score(BITS) == pytest.approx(plain.score(BITS), abs=0.1)


def test_relative_weights_set_the_distribution():
    rows, weights = [[0, 0], [0, 1], [1, 0], [1, 1]], [0.2, 0.1, 0.05, 0.65]
    # With the default 32 chains, the shares vary by 0.02 from seed to seed.
    model = rbm(n_iter="auto", n_chains=2000).fit(rows, sample_weight=weights)
    assert_allclose(np.exp(model.score_samples(rows)), weights, atol=0.02)


def test_auto_decides_by_value():
    bits = BITS[:, 0]
    X = np.column_stack([bits, 2 * BITS[:, 1] - 1, NUMBERS[:, 0], 1 - bits, np.zeros(len(bits))])
    expected = ["bernoulli", "spin", "ordered", "bernoulli", "bernoulli"]
    assert rbm(n_iter=1).fit(X).visible_units_.tolist() == expected


@pytest.mark.parametrize("standardise", [False, True])
def test_border_pixels_take_values_that_fit_never_saw(standardise):
    X = load_digits().data
    X = StandardScaler().fit_transform(X) if standardise else X
    with warnings.catch_warnings(action="error"):
        assert np.isfinite(rbm(n_iter=2).fit(X[:300]).free_energy(X)).all()


def test_a_third_value_in_a_guessed_binary_column_survives_cross_validation():
    X = np.column_stack([NUMBERS, BITS[:, 0]])
    model = rbm().fit(X)
    rows = np.column_stack([np.tile(NUMBERS[0], (3, 1)), [0, 1, 2]])
    with pytest.warns(UserWarning, match="Column 5 has the value 2"):
        scores = model.score_samples(rows)
    assert scores[2] < scores[:2].min()


def test_bernoulli_units_take_probabilities():
    model = rbm(visible_units="bernoulli", n_iter=100).fit(0.2 + 0.5 * BITS)
    assert_allclose(model.sample(4000).mean(axis=0), 0.2 + 0.5 * BITS.mean(axis=0), atol=0.04)


@every_estimator
def test_constant_and_empty_columns_and_empty_rows(estimator):
    X = np.column_stack([NUMBERS, np.full(len(NUMBERS), 7.5), np.full(len(NUMBERS), np.nan)])
    X[0] = np.nan
    model = quick(estimator, n_iter=100).fit(X)
    assert model.score_samples(X[:1]) == 0
    assert (model.sample(20)[:, 5] == 7.5).all()
    filled = model.impute(X)
    assert np.isfinite(filled[:, :6]).all()
    assert np.isnan(filled[:, 6]).all()
    assert np.isnan(model.sample(3)[:, 6]).all()
    assert filled[0, 5] == 7.5
    assert (abs(filled[0, :5] - NUMBERS.mean(axis=0)) < 0.35 * NUMBERS.std(axis=0)).all()
    assert np.isfinite(model.transform(X)).all()


@every_estimator
def test_a_far_outlier_does_not_spoil_the_other_rows(estimator):
    X = NUMBERS.copy()
    X[3, 1] = 1e9
    model = quick(estimator, n_iter=100).fit(X)
    assert model.score(NUMBERS) > quick(estimator, n_iter=100).fit(NUMBERS).score(NUMBERS) - 0.3
    assert model.score_samples(X).argmin() == 3
    X[:, 1] = np.nan
    assert model.impute(X[:50])[:, 1].max() <= NUMBERS[:, 1].max()


def test_a_masked_array_keeps_its_holes():
    holes = np.random.default_rng(0).random(BITS.shape) < 0.2
    model = rbm().fit(BITS)
    expected = model.transform(np.where(holes, np.nan, BITS))
    assert_array_equal(model.transform(np.ma.array(BITS, mask=holes)), expected)


def test_wide_sparse_rows_never_become_dense():
    X = sparse.random_array((3000, 100_000), density=1e-4, random_state=np.random.default_rng(0))
    X = X.tocsr().sign().astype(np.float32)
    tracemalloc.start()
    features = rbm(n_components=2, n_iter=1, batch_size=32, early_stopping=False).fit_transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert features.shape == (3000, 2)
    assert peak < 3000 * 100_000


def with_cell(X, value):
    X = X.copy()
    X[5, 2] = value
    return X


@every_estimator
@pytest.mark.parametrize(
    ("params", "X", "message"),
    [
        ({}, with_cell(BITS, np.inf), "Column 2 contains infinity"),
        ({}, np.full((5, 12), np.nan), "Every cell of X is missing"),
        ({"visible_units": "bernoulli"}, with_cell(BITS, 3), r"Column 2 .* in \[0, 1\]"),
        ({"visible_units": "spin"}, BITS, r"Column 0 .* -1 or \+1"),
        ({"visible_units": "poisson"}, BITS, "visible_units takes"),
        ({"visible_units": ["spin"]}, BITS, "1 entries, but X has 12"),
        ({"visible_units": {"age": "spin"}}, BITS, "'age', which is not a column"),
        ({"n_components": -1}, BITS, "n_components must be"),
        ({"learning_rate": 0}, BITS, "learning_rate must be"),
        ({"n_iter": 2.5}, BITS, "n_iter must be"),
        ({"algorithm": "magic"}, BITS, "algorithm must be"),
        ({"warm_start": True, "n_components": 9}, BITS, "n_components has changed"),
        ({"warm_start": True}, BITS[:, :5], "X has 5 features"),
    ],
)
def test_a_bad_fit_is_refused_and_changes_nothing(estimator, params, X, message):
    model = quick(estimator, n_iter=1).fit(BITS)
    features = model.transform(BITS)
    with pytest.raises(ValueError, match=message):
        model.set_params(**params).fit(X)
    assert_array_equal(model.transform(BITS), features)


@pytest.mark.parametrize("method", ["transform", "score_samples", "impute", "gibbs"])
@pytest.mark.parametrize(
    ("fitted_on", "X", "message"),
    [
        (BITS, with_cell(BITS, np.inf), "Column 2 contains infinity"),
        (NUMBERS, with_cell(NUMBERS, -np.inf), "Column 2 contains infinity"),
        (BITS, BITS[:, :3], "X has 3 features"),
        (BITS, with_cell(BITS, 255), "Column 2 has the value 255"),
        (BITS, sparse.csr_array(with_cell(BITS, 255)), "Column 2 has the value 255"),
        (BITS, with_cell(BITS.astype(object), "yes"), "Column 2 holds text"),
    ],
)
def test_bad_rows_are_refused(method, fitted_on, X, message):
    with pytest.raises(ValueError, match=message):
        named = "bernoulli" if fitted_on is BITS else "auto"
        getattr(rbm(n_iter=1, visible_units=named).fit(fitted_on), method)(X)


def test_requests_past_a_limit_are_refused():
    large = RestrictedBoltzmannMachine.from_parameters(
        np.zeros((60, 70)), np.zeros(70), np.zeros(60)
    )
    with pytest.raises(ValueError, match=r"too large to enumerate.*2\*\*60"):
        large.log_partition(method="exact")
    with pytest.raises(ValueError, match="more memory than there is"):
        BoltzmannMachine().fit(sparse.eye_array(3, 200_000))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: RestrictedBoltzmannMachine.from_parameters([[1, 2]], [0], [0]), "shape"),
        (lambda: RestrictedBoltzmannMachine.from_parameters([[np.nan]], [0], [0]), "NaN"),
        (
            lambda: BoltzmannMachine.from_parameters(None, [0, 0], None, [[0, 1], [2, 0]]),
            "symmetric",
        ),
        (lambda: SigmoidBeliefNetwork.from_parameters([], [[0], [0]]), "coefs needs 1"),
    ],
)
def test_bad_parameter_arrays_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@every_estimator
def test_numpy_scalars_are_fine_as_parameters(estimator):
    plain = {"n_iter": 3, "batch_size": 50, "learning_rate": 0.1, "weight_decay": 0.01}
    as_numpy = {name: np.array(value)[()] for name, value in plain.items()}
    features = [quick(estimator, **params).fit_transform(NUMBERS) for params in (plain, as_numpy)]
    assert_allclose(*features, atol=1e-5)


def test_rare_flags_beside_counts_and_a_common_flag_stay_binary():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.poisson(1, (500, 10)), rng.random((500, 2)) < [0.5, 0.03]])
    assert rbm(n_iter=1).fit(X).visible_units_[-2:].tolist() == ["bernoulli"] * 2
