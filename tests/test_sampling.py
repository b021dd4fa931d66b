"""Each sampler's frequencies against the distribution that it claims."""

import itertools

import numpy as np
import pytest
import reference
from helpers import DIRECTED, UNDIRECTED, assert_drawn_from, tiny, two_modes
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skbm import BoltzmannMachine
from skbm._model.sweep import update
from skbm._ops import Noise
from skbm.units import Bernoulli

every_column_set = pytest.mark.parametrize("column_set", reference.COLUMN_SETS)
every_layout = pytest.mark.parametrize("layout", UNDIRECTED + DIRECTED)
both_sizes = pytest.mark.parametrize("large", [False, True])


def partly_given(truth, n_given):
    row = truth.draw(1, np.random.default_rng(3))[0]
    row[: len(row) - n_given] = np.nan
    return row


@every_column_set
@every_layout
@both_sizes
@pytest.mark.parametrize("n_given", [0, 1])
def test_sample(layout, column_set, large, n_given, request):
    truth, model = tiny(layout, column_set)
    if large:
        request.getfixturevalue("as_if_large")
    row = partly_given(truth, n_given)
    samples = model.sample(3000, given=row if n_given else None, n_burn_in=20)
    assert_drawn_from(samples, *truth.completions(row), truth.columns)


@every_column_set
@every_layout
@both_sizes
def test_imputation_draws(layout, column_set, large, request):
    truth, model = tiny(layout, column_set)
    if large:
        request.getfixturevalue("as_if_large")
    row = partly_given(truth, 1)
    draws = model.impute(np.tile(row, (1000, 1)), draw=True)
    assert_drawn_from(draws, *truth.completions(row), truth.columns)


@every_column_set
@pytest.mark.parametrize("layout", UNDIRECTED)
def test_gibbs_chains_reach_the_distribution(layout, column_set):
    truth, model = tiny(layout, column_set)
    start = np.tile(truth.draw(1, np.random.default_rng(0)), (8000, 1))
    nothing = np.full(start.shape[1], np.nan)
    assert_drawn_from(model.gibbs(start, 40), *truth.completions(nothing), truth.columns)


def test_feeding_gibbs_its_own_output_makes_a_chain():
    truth, model = tiny("bm", "bernoulli")
    rows = np.zeros((3000, 4))
    for _ in range(15):
        rows = model.gibbs(rows)
    assert_drawn_from(rows, *truth.completions(np.full(4, np.nan)), truth.columns)


def test_the_frequency_test_rejects_a_slightly_wrong_model():
    truth, model = tiny("bm", "bernoulli")
    truth.L *= 0.6
    with pytest.raises(AssertionError):
        assert_drawn_from(model.sample(3000), *truth.completions(np.full(4, np.nan)), truth.columns)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("sampling", [False, True])
def test_the_block_sweep_equals_a_unit_by_unit_one(seed, sampling):
    rng = np.random.default_rng(seed)
    n = 150
    lateral = np.triu(rng.normal(0, 0.6, (n, n)), 1)
    lateral += lateral.T
    field, state = rng.normal(size=(7, n)), rng.integers(2, size=(7, n)).astype(float)
    free = rng.random((7, n)) < 0.8
    expected, noise = state.copy(), Noise(seed).logistic(state.shape)
    for i in range(n):
        total = field[:, i] + expected @ lateral[:, i]
        new = total > noise[:, i] if sampling else 1 / (1 + np.exp(-total))
        expected[:, i] = np.where(free[:, i], new, expected[:, i])
    update(Bernoulli(n), field, state, free, Noise(seed) if sampling else None, lateral)
    assert_allclose(state, expected, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "distribution"),
    [("logistic", stats.logistic), ("normal", stats.norm), ("gumbel", stats.gumbel_r)],
)
def test_noise(name, distribution):
    rng = Noise(0)
    draws = np.array([getattr(rng, name)((5, 101)) for _ in range(2000)]).reshape(2000, -1)
    assert stats.kstest(draws.ravel(), distribution.cdf).pvalue > 1e-3
    assert abs(np.corrcoef(draws[:-1].ravel(), draws[1:].ravel())[0, 1]) < 0.004
    assert abs(np.corrcoef(draws.T) - np.eye(505)).max() < 0.13


def test_default_sampling_weighs_separated_modes():
    model = two_modes()
    assert model.gibbs(np.zeros((50, 60)), 100).mean() < 0.01
    on = model.sample(2000).mean(axis=1) > 0.5
    assert on.mean() == pytest.approx(0.8, abs=0.04)
    assert np.exp(model.score_samples(np.ones((1, 60)))) == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize("layout", ["rbm", "sbn"])
def test_random_state_decides_the_draws(layout):
    _, model = tiny(layout, "gaussian")
    assert_array_equal(model.sample(5, random_state=1), model.sample(5, random_state=1))
    assert (model.sample(5, random_state=1) != model.sample(5, random_state=2)).all()


@pytest.mark.parametrize("method", ["gibbs", "sample"])
@pytest.mark.parametrize(("units", "states"), [("spin", (-1, 1)), ("bernoulli", (0, 1))])
def test_a_large_sparse_model_is_drawn_as_its_parts_are(units, states, method):
    """Forty copies of a triangle with a tail, whose units are shuffled together."""
    part = np.array([[0, 0.6, -0.5, 0], [0.6, 0, 0.7, 0], [-0.5, 0.7, 0, -0.8], [0, 0, -0.8, 0]])
    biases, order = np.array([0.3, -0.2, 0, 0.4]), np.random.default_rng(0).permutation(160)
    couplings = np.kron(np.eye(40), part)[np.ix_(order, order)]
    model = BoltzmannMachine.from_parameters(
        None, np.tile(biases, 40)[order], None, couplings, visible_units=units, random_state=0
    )
    assert len(model._machine().network.coloured().colouring) == 3
    rows = model.gibbs(np.ones((500, 160)), 60) if method == "gibbs" else model.sample(500)
    numbers = (rows[:, order.argsort()].reshape(-1, 4) > 0) @ [8, 4, 2, 1]
    listed = np.array(list(itertools.product(states, repeat=4)))
    weights = np.exp(listed @ biases + ((listed @ part) * listed).sum(axis=1) / 2)
    expected = len(numbers) * weights / weights.sum()
    assert stats.chisquare(np.bincount(numbers, minlength=16), expected).pvalue > 0.001
