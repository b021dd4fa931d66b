"""Properties that every unit type must have, on seeded random fields."""

import numpy as np
import pytest
import reference
from helpers import DEEP, ESTIMATORS, assert_drawn_from, clustered_bits, quick
from numpy.testing import assert_allclose

from skbm._ops import Noise
from skbm.units import Bernoulli, Categorical, Gaussian, Mixed, Spin, Units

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


class Binomial(Units):
    """Two coins: a user's type, with a base measure."""

    states = (0.0, 1.0, 2.0)
    span = 2.0

    def mean(self, field, out=None):
        return np.add(1, np.tanh(field / 2), out)

    def noise(self, rng, shape):
        return 1 / (1 + np.exp(rng.logistic(shape)))

    def sample(self, field, noise, out=None):
        p = self.mean(field) / 2
        return np.add(noise < p**2, noise < 1 - (1 - p) ** 2, out, dtype=field.dtype)

    def log_normalizer(self, field):
        return 2 * np.logaddexp(0, field)

    def log_base(self, values):
        return (values == 1) * values.dtype.type(np.log(2))

    def field_for(self, mean):
        return np.log(mean / (2 - mean))

    def contains(self, values):
        return np.isin(values, self.states)


@pytest.mark.parametrize("estimator", [*ESTIMATORS, *DEEP])
def test_a_users_type_beside_others_is_normalised_and_sampled(estimator):
    bits = clustered_bits()[0]
    X, columns = np.c_[bits[:, :2] + bits[:, 2:4], bits[:, 4]], [3, 3, "bernoulli"]
    model = quick(estimator, (3, 2) if estimator in DEEP else 3, visible_units={(0, 1): Binomial})
    rows = reference.all_rows(columns)
    mass = np.exp(model.fit(X).partial_fit(X).score_samples(rows))
    assert mass.sum() == pytest.approx(1)
    assert_drawn_from(model.sample(3000), rows, mass, columns)
    for method in (model.fit, model.transform):
        with pytest.raises(ValueError, match="Column 0 has the value 3"):
            method(X + np.array([1, 0, 0]))


def test_two_types_from_one_factory_stay_apart():
    def counting_to(top):
        class Count(Binomial):
            states = tuple(map(float, range(top + 1)))

            def mean(self, field, out=None):
                return np.multiply(top / 2, super().mean(field), out)

            def log_normalizer(self, field):
                return top * np.logaddexp(0, field)

            def log_base(self, values):
                return super().log_base(values) * (top - 1)

        return Count

    model = ESTIMATORS[0].from_parameters(
        [[0.5, -1]], [0.2, 0.3], [0], visible_units=[counting_to(1), counting_to(2)]
    )
    assert np.exp(model.score_samples(reference.all_rows([2, 3]))).sum() == pytest.approx(1)
