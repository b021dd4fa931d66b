"""The deep Boltzmann machine and the deep belief network, against enumeration."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
import reference
from gradients import contrastive, data_for, mean_gradients, objective_of
from helpers import DEEP, assert_drawn_from, clustered_bits, estimator_of, independent_score, quick
from numpy.testing import assert_allclose

from skbm import DeepBeliefNetwork, DeepBoltzmannMachine, RestrictedBoltzmannMachine
from skbm._learn import config
from skbm._learn.data import HiddenData
from skbm._learn.up_down import UpDown

CASES = [
    ("bernoulli", (3,)),
    ("bernoulli", (1, 1)),
    ("spin", (3, 1, 2)),
    ("categorical", (1, 2, 1, 2)),
    ("mixed", (3, 2)),
]
every_case = pytest.mark.parametrize("case", CASES, ids=str)
either_kind = pytest.mark.parametrize("model_class", DEEP)


@cache
def tiny_stack(model_class, case):
    columns, directed = reference.COLUMN_SETS[case[0]], model_class is DeepBeliefNetwork
    truth = reference.Stack.random(columns, case[1], directed)
    return truth, estimator_of(truth, model_class=model_class, output_layers="all")


def fresh(model):
    """The model with no log Z in its cache."""
    model._cache.clear()
    return model


def assert_stack_gradient(found, truth, keys, rows):
    def value():
        return np.mean(list(map(truth.log_marginal, rows)))

    for key, array in zip(keys, [*truth.intercepts, *truth.coefs], strict=True):
        assert_allclose(found[key], reference.derivative(value, array), atol=0.04, err_msg=str(key))


@every_case
@either_kind
@pytest.mark.parametrize("large", [False, True])
def test_scores_and_log_z(model_class, case, large, request):
    truth, model = tiny_stack(model_class, case)
    if large:
        request.getfixturevalue("as_if_large")
    rows = np.vstack([data_for(truth)[0], data_for(truth, holes=True)[0]])
    log_z, tolerance = fresh(model).log_partition(), 0.08 if large else 1e-6
    assert log_z.exact != large
    assert_allclose(log_z.value, truth.log_z(), atol=tolerance)
    expected = list(map(truth.log_marginal, rows))
    assert_allclose(model.score_samples(rows, n_draws=2000), expected, atol=tolerance)


@every_case
@either_kind
@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("conditional", [False, True])
def test_samples(model_class, case, large, conditional, request):
    truth, model = tiny_stack(model_class, case)
    if large:
        request.getfixturevalue("as_if_large")
    given = np.full(len(truth.columns), np.nan)
    if conditional:
        given[0] = 1
    samples = model.sample(3000, given=given, n_burn_in=80)
    assert_drawn_from(samples, *truth.completions(given), truth.columns)


@every_case
@pytest.mark.parametrize("large", [False, True])
def test_machine_pseudo_likelihood(case, large, request):
    truth, model = tiny_stack(DeepBoltzmannMachine, case)
    if large:
        request.getfixturevalue("as_if_large")
    rows = data_for(truth)[0]
    expected = reference.pseudo_likelihood(truth, rows)
    assert_allclose(model.pseudo_likelihood(rows), expected, atol=0.15 if large else 1e-5)


@every_case
@either_kind
def test_imputation_gives_the_likeliest_level(model_class, case):
    truth, model = tiny_stack(model_class, case)
    rows = data_for(truth)[0]
    rows[:, 1] = np.nan
    expected = [options[mass.argmax()] for options, mass in map(truth.completions, rows)]
    assert_allclose(model.impute(rows), expected)


@every_case
def test_machine_features_are_a_mean_field_fixed_point(case):
    truth, model = tiny_stack(DeepBoltzmannMachine, case)
    rows = data_for(truth)[0]
    means = model.transform(rows)
    slopes = reference.derivative(lambda: truth.bound(rows, means).sum(), means)
    assert_allclose(slopes, 0, atol=5e-3)


@every_case
def test_belief_features_are_near_the_posterior_means(case):
    truth, model = tiny_stack(DeepBeliefNetwork, case)
    rows = truth.draw(50, np.random.default_rng(0))
    exact = truth.posterior(rows) @ reference.all_bits(truth.n_hidden)
    assert abs(model.transform(rows) - exact).mean() < 0.02


@every_case
@pytest.mark.parametrize(
    ("algorithm", "n_gibbs_steps", "holes"), [("pcd", 1, False), ("pt", 1, False), ("cd", 15, True)]
)
def test_machine_gradient(case, algorithm, n_gibbs_steps, holes):
    truth, model = tiny_stack(DeepBoltzmannMachine, case)
    rows, batch = data_for(truth, holes)
    objective = contrastive(model, batch, algorithm, n_gibbs_steps=n_gibbs_steps)
    layers = range(len(truth.intercepts))
    keys = [(0, at) for at in layers] + [(0, (at - 1, at)) for at in layers[1:]]
    assert_stack_gradient(mean_gradients(objective, batch, n_burn_in=10), truth, keys, rows)


@pytest.mark.parametrize("case", CASES[1:], ids=str)
@pytest.mark.parametrize("holes", [False, True])
def test_up_down_gradient(case, holes, monkeypatch):
    truth, model = tiny_stack(DeepBeliefNetwork, case)
    rows, batch = data_for(truth, holes)
    monkeypatch.setattr(HiddenData, "variance", lambda _, means: means)
    objective = objective_of(UpDown, model, batch, "pcd", n_importance_samples=50)
    found = mean_gradients(objective, batch, 12, n_burn_in=3)
    layers = range(len(truth.coefs))
    keys = [(at, 0) for at in layers] + [(layers[-1], 1)] + [(at, (0, 1)) for at in layers]
    assert_stack_gradient(found, truth, keys, rows)


@pytest.mark.parametrize(
    "model",
    [
        DeepBoltzmannMachine((8, 4), pretrain=False),
        DeepBoltzmannMachine((8, 8, 8)),
        DeepBeliefNetwork((8, 4), fine_tune=False),
        DeepBeliefNetwork((8, 6, 4)),
        DeepBeliefNetwork((8, 8), n_importance_samples=1),
        DeepBeliefNetwork(8),
    ],
    ids=repr,
)
def test_learning_beats_independent_bits_and_the_top_layer_tells_clusters_apart(model):
    train, (test, labels) = clustered_bits()[0], clustered_bits(seed=1)
    model.set_params(n_iter=100, random_state=0).fit(train)
    assert model.score(test) > independent_score(train, test) + 1.5
    features = model.transform(test)
    centres = np.array([features[labels == label].mean(axis=0) for label in range(4)])
    nearest = ((features[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
    assert (nearest == labels).mean() > 0.85
    rebuilt = model.inverse_transform(model.set_params(output_layers="all").transform(test))
    assert abs(rebuilt - test).mean() < 0.2


@pytest.mark.parametrize("case", [CASES[0], CASES[-1]], ids=str)
def test_the_top_layer_of_a_belief_network_maps_down_by_its_means(case):
    truth, model = tiny_stack(DeepBeliefNetwork, case)
    top = values = np.random.default_rng(0).random((3, case[1][-1]))
    for coef, bias in zip(truth.coefs[::-1], truth.intercepts[-2::-1], strict=True):
        values = 1 / (1 + np.exp(-(values @ coef.T + bias)))
    model = estimator_of(truth, model_class=DeepBeliefNetwork)
    assert_allclose(model.inverse_transform(top)[:, 0], values[:, 0])


def test_a_wide_layer_starts_as_good_as_the_machine_below_it(monkeypatch):
    monkeypatch.setattr(config, "_PRETRAINED_SHARE", 1e-6)
    X = clustered_bits()[0]
    model = quick(DeepBeliefNetwork, (5, 12), fine_tune=False).fit(X)
    lower = RestrictedBoltzmannMachine.from_parameters(
        model.coefs_[0].T, model.intercepts_[0], model.recognition_intercepts_[0]
    )
    assert_allclose(model.score_samples(X), lower.score_samples(X), atol=1e-3)


def test_up_down_improves_on_a_short_greedy_run():
    X = clustered_bits()[0]
    model = DeepBeliefNetwork((6, 6), n_iter=3, fine_tune=False, random_state=0).fit(X)
    before = model.score(X)
    assert model.set_params(warm_start=True, n_iter=60).fit(X).score(X) > before + 0.3


def test_a_machine_with_one_hidden_layer_is_the_restricted_one():
    X = clustered_bits()[0]
    deep, plain = (
        quick(kind).fit(X) for kind in (DeepBoltzmannMachine, RestrictedBoltzmannMachine)
    )
    assert_allclose(deep.coefs_[0].T, plain.components_)


def test_stacking_never_holds_a_hidden_layer_whole():
    X = (np.random.default_rng(0).random((60_000, 24)) < 0.3).astype(np.uint8)
    model = DeepBeliefNetwork((200, 8), n_iter=1, early_stopping=False, fine_tune=False)
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(X) * 200 * 4 / 2
