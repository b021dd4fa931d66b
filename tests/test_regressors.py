"""Regressors, and the ordered classes that they rest on."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.linear_model import RidgeCV

from skbm import DeepBeliefRegressor, RBMClassifier, RBMRegressor


def test_ordered_classes_have_the_posterior_that_their_energy_defines():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(300, 4))
    model = RBMClassifier(3, ordered_classes=True, n_iter=30, random_state=0).fit(X, X.sum(axis=1))
    places = np.linspace(-2.4, 2.4, 5)
    base = special.softmax(-(places**2) / 2)
    levels, log_weights = np.c_[places, (places**2 - base @ places**2) / 4], []
    for hidden in np.ndindex(2, 2, 2):
        field = X @ model.components_.T + model.intercept_hidden_
        of_class = levels @ (hidden @ model.class_components_ + model.intercept_class_)
        log_weights.append(
            (field @ hidden + X @ model.intercept_visible_)[:, None] + of_class + np.log(base)
        )
    joint = special.logsumexp(log_weights, axis=0)
    assert_allclose(model.predict_proba(X), special.softmax(joint, axis=1), atol=1e-9)
    off, on = (joint[([first, 1, 0, 1] == X).all(axis=1)][0] for first in (0, 1))
    assert_allclose(
        model.predict_proba([[np.nan, 1, 0, 1]])[0], special.softmax(np.logaddexp(off, on))
    )


@pytest.mark.parametrize("model", [RBMRegressor(64), DeepBeliefRegressor(64)], ids=repr)
def test_a_curve_and_its_changing_noise_are_learned(model):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.uniform(-2, 2, 4000), "noisy": rng.choice(["no", "yes"], 4000)})
    mean, deviation = frame["x"] ** 2 + 3 * frame["x"], np.where(frame["noisy"] == "yes", 1, 0.4)
    y = rng.normal(mean, deviation)
    model = pickle.loads(pickle.dumps(model.set_params(random_state=0).fit(frame[:1500], y[:1500])))
    predicted, std = model.predict(frame, return_std=True)
    assert np.std(predicted - mean) < 0.25
    assert np.median(std / deviation) == pytest.approx(1, abs=0.2)
    assert stats.pearsonr(std, deviation).statistic > 0.7
    low, high = model.predict_quantiles(frame[1500:], [0.05, 0.95]).T
    assert np.mean((y[1500:] > low) & (y[1500:] < high)) == pytest.approx(0.9, abs=0.04)


def test_a_linear_target_is_predicted_as_by_ridge_even_beyond_the_range():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1100, 15)) * np.where(np.arange(1100) < 100, 1, 2)[:, None]
    y = X @ rng.normal(size=15) + rng.normal(size=1100)
    ours, ridge = (
        model.fit(X[:100], y[:100]).score(X[100:], y[100:])
        for model in (RBMRegressor(16, n_iter=100, random_state=0), RidgeCV())
    )
    assert ours > ridge - 0.005


def test_several_targets_missing_cells_and_unlabelled_rows():
    rng = np.random.default_rng(0)
    cause = rng.normal(size=(900, 1))
    X, y = cause + rng.normal(0, 0.1, (900, 4)), np.c_[cause, 1000 - 50 * cause]
    X[rng.random(X.shape) < 0.2] = np.nan
    model = RBMRegressor(8, n_iter=5, random_state=0).fit(X[:200], y[:200], X_unlabelled=X[200:500])
    assert model.score(X[500:], y[500:]) > 0.97
    quantiles = model.predict_quantiles(X[:7])
    assert quantiles.shape == (7, 2, 3)
    assert (np.diff(quantiles) > 0).all()
