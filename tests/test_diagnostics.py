"""Each diagnostic tells a sound model from an unsound one."""

import numpy as np
import pytest
from helpers import clustered_bits, quick, tiny, two_modes
from numpy.testing import assert_allclose

from skbm import BoltzmannMachine, RestrictedBoltzmannMachine
from skbm.diagnostics import chain_mixing, compare_moments, memorisation


def test_the_autocorrelation_of_two_coupled_spins():
    model = BoltzmannMachine.from_parameters(
        None, [0, 0], None, [[0, 1], [1, 0]], visible_units="spin", random_state=0
    )
    mixing = chain_mixing(model, model.sample(500), n_steps=600)
    # A sweep passes the sign across the coupling twice.
    ratios = mixing.autocorrelation[2:4] / mixing.autocorrelation[1:3]
    assert_allclose(ratios, np.tanh(1) ** 2, atol=0.05)
    assert 2.5 < mixing.autocorrelation_time < 5
    assert mixing.r_hat < 1.02


def test_chains_stuck_in_separate_modes_are_flagged():
    mixing = chain_mixing(two_modes(), np.repeat([[0] * 60, [1] * 60], 10, axis=0))
    assert mixing.r_hat > 5
    assert mixing.autocorrelation_time > 150


def test_directed_models_have_no_chains():
    with pytest.raises(TypeError, match="undirected"):
        chain_mixing(tiny("sbn", "spin")[1], [[1, 1, 1, 1]])


@pytest.mark.parametrize("layout", ["bm", "sbn"])
def test_moments_match_only_the_true_model(layout):
    truth, model = tiny(layout, "mixed")
    X = truth.draw(4000, np.random.default_rng(0))
    X[::5, 0] = np.nan
    right = compare_moments(model, X, n_samples=4000)
    wrong = compare_moments(tiny(layout, "mixed", seed=1)[1], X, n_samples=100_000)
    assert right.data_mean[4] == pytest.approx(X[:, 2].mean())
    assert max(right.mean_error, right.covariance_error) < 0.07
    assert min(wrong.mean_error, wrong.covariance_error) > 0.15


def test_moments_of_numbers_are_in_their_own_units():
    rng = np.random.default_rng(0)
    X = np.c_[
        rng.lognormal(5, 0.5, 500), rng.poisson(3, 500), rng.choice([3, 7], 500), np.full(500, 0.1)
    ]
    moments = compare_moments(quick(RestrictedBoltzmannMachine).fit(X), X)
    assert_allclose(moments.data_mean, X.mean(axis=0))
    assert_allclose(moments.data_covariance, np.cov(X.T, ddof=0), atol=1e-9)
    assert max(moments.mean_error, moments.covariance_error) < 0.2


def test_a_sample_in_the_same_bins_as_a_training_row_is_no_copy():
    train, held_out = np.split(np.random.default_rng(0).normal(size=(600, 2)) * [1e-6, 1e6], 2)
    result = memorisation(quick(RestrictedBoltzmannMachine).fit(train), train, held_out)
    assert result.copied_share == 0
    assert 0.35 < result.closer_share < 0.65


def test_a_model_that_copies_is_caught():
    train, held_out = np.random.default_rng(0).integers(2, size=(2, 8, 40))
    weights = 3.0 * (2 * train - 1)
    copier = RestrictedBoltzmannMachine.from_parameters(
        weights, np.zeros(40), np.zeros(8), visible_units="spin", random_state=0
    )
    result = memorisation(copier, 2 * train - 1, 2 * held_out - 1)
    assert result.closer_share > 0.9
    train, held_out = (clustered_bits(n_columns=40, seed=seed)[0] for seed in (0, 1))
    result = memorisation(RestrictedBoltzmannMachine(8, random_state=0).fit(train), train, held_out)
    assert result.closer_share < 0.6
