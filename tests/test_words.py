"""Word counts and TF-IDF."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import softmax
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from skbm import RestrictedBoltzmannMachine

RNG = np.random.default_rng(0)
TOPICS = RNG.integers(6, size=900)
WORDS = softmax(RNG.normal(0, 0.7, (6, 400)) - np.log(np.arange(10, 410)), axis=1)
RATES = RNG.lognormal(3.3, 0.8, (900, 1)) * WORDS[TOPICS]
COUNTS = sparse.csr_array(RNG.poisson(RATES * RNG.gamma(0.5, 2, RATES.shape)))


@pytest.fixture(scope="module")
def model():
    return RestrictedBoltzmannMachine(16, random_state=0).fit(COUNTS)


@pytest.mark.parametrize(
    "X", [COUNTS, TfidfTransformer().fit_transform(COUNTS)], ids=["counts", "tf-idf"]
)
def test_features_beat_a_truncated_svd(X):
    ours, theirs = (
        cross_val_score(LogisticRegression(max_iter=500), step.fit_transform(X), TOPICS).mean()
        for step in (
            RestrictedBoltzmannMachine(16, random_state=0),
            TruncatedSVD(16, random_state=0),
        )
    )
    assert ours > theirs


def test_a_documents_length_and_container_do_not_change_its_features(model):
    assert_allclose(model.transform(COUNTS * 7), model.transform(COUNTS), atol=1e-9)
    assert_allclose(model.transform(COUNTS.toarray()), model.transform(COUNTS), atol=1e-9)
    assert np.isfinite(model.transform(np.zeros((1, 400)))).all()


def test_samples_are_counts_like_the_data(model):
    samples = model.sample(900)
    assert (samples == samples.round()).all()
    assert samples.mean() == pytest.approx(COUNTS.mean(), rel=0.2)
    assert np.corrcoef(samples.mean(axis=0), COUNTS.mean(axis=0))[0, 1] > 0.9
    expected = model.inverse_transform(model.transform(COUNTS))
    assert np.corrcoef(expected.mean(axis=0), COUNTS.mean(axis=0))[0, 1] > 0.9


@pytest.mark.parametrize("step", [1, 0])
def test_scores_are_normalised(step):
    X = np.random.default_rng(0).poisson(1.0, (200, 1)) * (1 if step else np.pi)
    model = RestrictedBoltzmannMachine(2, visible_units="count", n_iter=2).fit(X)
    width = step or 0.001
    density = np.exp(model.score_samples(np.arange(0, 80, width)[:, None]))
    assert density[0] + density[1:].sum() * width == pytest.approx(1, abs=1e-3)


def test_grey_pixels_and_one_hot_tables_are_not_words():
    rng = np.random.default_rng(0)
    pixels = rng.integers(1, 256, (200, 120)) * (rng.random((200, 120)) < 0.2)
    table = np.c_[np.eye(120)[rng.integers(120, size=200)], rng.random((200, 2))]
    for X in (pixels, table):
        assert "count" not in RestrictedBoltzmannMachine(2, n_iter=1).fit(X).visible_units_
