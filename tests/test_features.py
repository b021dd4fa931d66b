"""The main job: features before a classifier, from defaults and in a sweep."""

import numpy as np
import pytest
from helpers import ESTIMATORS, clustered_bits, clustered_numbers
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from skbm import RestrictedBoltzmannMachine


def accuracy(features, y):
    return cross_val_score(LogisticRegression(), features, y, cv=3).mean()


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.filterwarnings("ignore:lbfgs")
def test_features_keep_a_direction_of_small_variance_and_add_a_curve(estimator):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 1)) + 0.3 * rng.normal(size=(900, 6))
    X[:, 5] = rng.normal(size=900)
    features = estimator(64, n_iter=60, random_state=0).fit_transform(X)
    assert accuracy(features, X[:, 0] > X[:, 1]) > 0.88
    assert accuracy(features, abs(X[:, 5]) > 0.7) > 0.9


def test_very_sparse_rows_give_features_that_vary():
    rng = np.random.default_rng(1)
    group = rng.integers(0, 2, 500)
    X = rng.random((500, 200)) < np.where(np.arange(200) // 100 == group[:, None], 0.03, 0.002)
    features = RestrictedBoltzmannMachine(64, random_state=0).fit_transform(X)
    assert accuracy(features, group) > 0.88


@pytest.mark.parametrize("data", [clustered_bits, clustered_numbers])
def test_the_usual_grid_of_rates_brackets_the_best(data):
    X, test = data()[0], data(seed=1)[0]
    scores = [
        RestrictedBoltzmannMachine(12, learning_rate=rate, n_iter=60, random_state=0)
        .fit(X)
        .score(test)
        for rate in (0.001, 0.03, 0.1, "auto")
    ]
    assert scores[0] < scores[1] - 0.2
    assert max(scores[:3]) > scores[3] - 0.1


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("data", [clustered_bits, clustered_numbers])
@pytest.mark.parametrize("change", [{"early_stopping": False}, {"learning_rate": 0.01}])
def test_one_parameter_has_one_effect(estimator, data, change):
    plain, changed = (
        estimator(4, n_iter=1, **params).fit(data()[0]).config_ for params in ({}, change)
    )
    assert len({name for name in plain if plain[name] != changed[name]}) == 1


def test_a_run_stops_once_it_has_converged():
    X = np.random.default_rng(0).random((3000, 6)) < 0.3
    model = RestrictedBoltzmannMachine(4, random_state=0).fit(X)
    assert model.n_iter_ < model.config_["n_iter"] / 2
