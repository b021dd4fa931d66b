"""Noise is right far into its tails, within one call."""

import pickle
from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skbm._ops import Noise, random

DISTRIBUTIONS = {
    "uniform": stats.uniform,
    "logistic": stats.logistic,
    "normal": stats.norm,
    "gumbel": stats.gumbel_r,
}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_both_tails_of_one_call(name):
    size, distribution = 10**7, DISTRIBUTIONS[name]
    values = getattr(Noise(0), name)((size,))
    assert values.dtype == np.float32
    for tail in (1e-6, 5e-6, 1e-5, 1e-3, 0.3):
        least, most = stats.binom(size, tail).interval(0.9999)
        assert least <= (values < distribution.ppf(tail)).sum() <= most
        assert least <= (values > distribution.isf(tail)).sum() <= most


def test_the_outermost_words_give_the_outermost_quantiles(monkeypatch):
    def made(make, words, fraction=None):
        monkeypatch.setattr(random, "_words", lambda *_: np.array(words, np.float32))
        monkeypatch.setattr(random, "_fractions", lambda *_: fraction)
        return make(None, len(words)).astype(float)

    low, least = np.array([0, 1, 429]), 2**-24
    tails, high = (low + least) / 2**16, 2**16 - 1 - low
    assert_allclose(stats.logistic.cdf(made(random._logistic, low, least)), tails, rtol=1e-5)
    assert_allclose(stats.logistic.sf(made(random._logistic, high, 1 - least)), tails, rtol=1e-5)
    assert_allclose(made(random._uniform, low, least), tails, rtol=1e-6)
    assert (made(random._uniform, high, 1 - least) < 1).all()
    radii = np.hypot(*made(random._normal, np.tile(low, 2)).reshape(2, -1))
    assert_allclose(stats.rayleigh.sf(radii), (low + 0.5) / 2**32, rtol=1e-4)


@pytest.mark.parametrize("copied", [deepcopy, lambda rng: pickle.loads(pickle.dumps(rng))])
def test_a_copy_goes_on_as_the_original_does(copied):
    def draws(rng):
        return [getattr(rng, name)((50, 100)) for name in [*DISTRIBUTIONS] * 4]

    rng = Noise(0)
    draws(rng)
    twin = copied(rng)
    assert_array_equal(draws(twin), draws(rng))
