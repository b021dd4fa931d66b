"""Properties that every unit type must have, on seeded random fields."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose

from skbm._core.ops import Noise
from skbm.units import Bernoulli, Categorical, Gaussian, Mixed, Spin

MIXED = Mixed(
    [
        (Categorical([2, 3]), np.array([0, 1, 4, 5, 6])),
        (Gaussian(1), np.array([2])),
        (Spin(1), np.array([3])),
        (Bernoulli(1), np.array([7])),
    ]
)
TYPES = [
    Bernoulli(3),
    Spin(3),
    Gaussian(3),
    Gaussian(2, np.array([0.2, 0.7])),
    Categorical([1, 4, 2]),
    MIXED,
]


@pytest.fixture(params=TYPES, ids=lambda units: type(units).__name__)
def units(request):
    return request.param


@pytest.fixture(params=range(3))
def field(request, units):
    return np.random.default_rng(request.param).normal(0, 2, units.width)


def test_the_mean_is_the_slope_of_the_log_normaliser(units, field):
    slope = reference.derivative(lambda: units.log_normalizer(field).sum(), field)
    assert_allclose(units.mean(field), slope, atol=1e-6)


def test_field_for_inverts_the_mean(units, field):
    mean = units.mean(field)
    assert_allclose(units.mean(units.field_for(mean)), mean)


def test_samples_are_valid_and_average_to_the_mean(units, field):
    fields = np.tile(field, (50_000, 1))
    samples = units.sample(fields, units.noise(Noise(0), fields.shape))
    assert units.contains(samples).all()
    assert (
        abs(samples.mean(axis=0) - units.mean(field)) <= 0.02 * samples.std(axis=0) + 1e-4
    ).all()


def test_huge_fields_stay_finite(units, field):
    huge = (1e6 * field).astype(np.float32)
    assert np.isfinite([units.mean(huge), units.log_normalizer(huge)]).all()


def test_a_selection_behaves_as_it_did_in_the_layer(units, field):
    index = np.flatnonzero(units.variables != 1)
    assert_allclose(units.select(index).mean(field[index]), units.mean(field)[index])
