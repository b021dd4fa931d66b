"""Uses on which scikit-learn's BernoulliRBM fails, in silence or with an error."""

import numpy as np
import pytest
from helpers import ESTIMATORS, clustered_bits, independent_score, quick
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from skbm import DivergenceError, RestrictedBoltzmannMachine

every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS)
PIXELS, DIGIT = load_digits(return_X_y=True)
BITS = (PIXELS > 7).astype(float)


def accuracy(features):
    classifier = LogisticRegression(max_iter=500).fit(features[::2], DIGIT[::2])
    return classifier.score(features[1::2], DIGIT[1::2])


@every_estimator
def test_the_scale_of_pixels_does_not_matter(estimator):
    features = [
        quick(estimator, 64).fit_transform(PIXELS * scale) for scale in (1, 1 / 16, 255 / 16)
    ]
    assert_allclose(features[1], features[0], atol=1e-6)
    assert_allclose(features[2], features[0], atol=1e-6)
    assert accuracy(features[2]) > 0.9


@every_estimator
def test_spins_give_the_model_that_bits_do(estimator):
    on_bits, on_spins = (quick(estimator, 12).fit(X) for X in (BITS, 2 * BITS - 1))
    assert set(on_spins.visible_units_) == {"spin"}
    assert on_spins.score(2 * BITS[:300] - 1) == pytest.approx(on_bits.score(BITS[:300]), abs=0.3)
    assert accuracy(on_spins.transform(2 * BITS - 1)) > 0.7


def test_a_learning_rate_of_ten_is_reported():
    with pytest.raises(DivergenceError, match="Lower learning_rate"):
        RestrictedBoltzmannMachine(learning_rate=10, n_iter=10, random_state=0).fit(PIXELS / 16)


def test_one_row_past_a_full_batch_changes_nothing():
    scores = [
        quick(RestrictedBoltzmannMachine, 14, batch_size=100).fit(BITS[:n]).score(BITS)
        for n in (1700, 1701)
    ]
    assert scores[1] == pytest.approx(scores[0], abs=0.3)
    assert scores[1] > independent_score(BITS, BITS) + 3


def test_partial_fit_on_more_rows_than_a_batch():
    model = quick(RestrictedBoltzmannMachine, 14, batch_size=10)
    for chunk in np.split(np.tile(BITS[:1780], (3, 1)), 267):
        model.partial_fit(chunk)
    assert model.score(BITS) > independent_score(BITS, BITS) + 1


@every_estimator
def test_row_order_does_not_matter(estimator):
    shuffled, by_class = (quick(estimator).fit(X) for X in (BITS, BITS[DIGIT.argsort()]))
    assert_array_equal(by_class.transform(BITS), shuffled.transform(BITS))


def test_very_sparse_rows_give_live_features():
    X = sparse.random(300, 3000, density=0.005, random_state=0, format="csr").sign()
    features = quick(RestrictedBoltzmannMachine, 32).fit_transform(X)
    assert features.min() > 0.01
    assert features.max() < 0.99
    assert features.std(axis=0).min() > 1e-3


@every_estimator
def test_scores_repeat_without_a_seed(estimator):
    model = quick(estimator, 30, n_iter=3, random_state=None).fit(BITS)
    assert_array_equal(model.score_samples(BITS[:20]), model.score_samples(BITS[:20]))


def survey(n_rows, seed):
    """Skewed, correlated yes/no answers and one-hot blocks, like the standard tabular sets."""
    rng, structure = np.random.default_rng(seed), np.random.default_rng(0)
    trait = rng.normal(size=(n_rows, 2))
    answers = trait @ structure.normal(size=(2, 8)) + rng.logistic(size=(n_rows, 8)) > 1.5
    choices = (trait @ structure.normal(size=(2, 8)) + rng.gumbel(size=(n_rows, 8))).reshape(
        -1, 2, 4
    )
    return np.hstack([answers, np.eye(4)[choices.argmax(axis=2)].reshape(-1, 8)])


@every_estimator
def test_defaults_beat_independent_bits_on_a_table(estimator):
    X, test = survey(500, 1), survey(300, 2)
    assert estimator(random_state=0).fit(X).score(test) > independent_score(X, test) + 1


@every_estimator
def test_sparse_bytes_are_scored(estimator):
    X = clustered_bits()[0]
    model = quick(estimator).fit(sparse.csr_matrix(X.astype(np.uint8)))
    as_bytes = sparse.csr_matrix(X[:20].astype(np.uint8))
    assert_allclose(model.score_samples(as_bytes), model.score_samples(X[:20]))
