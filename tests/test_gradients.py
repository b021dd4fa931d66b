"""Each gradient estimator's mean against the derivative of its objective."""

import numpy as np
import pytest
import reference
from gradients import contrastive, data_for, mean_gradients, objective_of
from helpers import DIRECTED, UNDIRECTED, tiny
from numpy.testing import assert_allclose

from skbm import RestrictedBoltzmannMachine
from skbm._learn.data import Batch
from skbm._learn.wake_sleep import WakeSleep

every_column_set = pytest.mark.parametrize("column_set", reference.COLUMN_SETS)


def assert_machine_gradient(found, truth, objective_value):
    arrays = {0: truth.a, 1: truth.b, (0, 1): truth.W, (0, 0): truth.L, (1, 1): truth.J}
    for (_, key), gradient in found.items():
        lateral = key in ((0, 0), (1, 1))
        expected = reference.derivative(objective_value, arrays[key], symmetric=lateral)
        assert_allclose(gradient, expected * (arrays[key] != 0), atol=0.04, err_msg=str(key))


@every_column_set
@pytest.mark.parametrize("layout", UNDIRECTED)
@pytest.mark.parametrize(
    ("algorithm", "n_gibbs_steps", "holes"),
    [("pcd", 2, False), ("pt", 1, False), ("cd", 15, False), ("pcd", 2, True)],
)
def test_likelihood_gradient(layout, column_set, algorithm, n_gibbs_steps, holes):
    truth, model = tiny(layout, column_set)
    rows, batch = data_for(truth, holes)
    objective = contrastive(model, batch, algorithm, n_gibbs_steps=n_gibbs_steps)
    found = mean_gradients(objective, batch, n_burn_in=10)
    assert_machine_gradient(found, truth, lambda: np.mean(list(map(truth.log_marginal, rows))))


@every_column_set
def test_mean_field_gradient_is_that_of_the_bound(column_set):
    truth, model = tiny("bm", column_set, n_mean_field_iter=100)
    rows, batch = data_for(truth)
    found = mean_gradients(
        contrastive(model, batch, "pcd", inference="mean-field"), batch, n_burn_in=10
    )
    means = model.transform(rows)
    assert_machine_gradient(found, truth, lambda: truth.bound(rows, means).mean())


@pytest.mark.parametrize("column_set", ["bernoulli", "spin", "categorical"])
def test_one_step_contrastive_divergence(column_set):
    truth, model = tiny("rbm", column_set)
    rows, batch = data_for(truth)
    found = mean_gradients(contrastive(model, batch, "cd", n_gibbs_steps=1), batch)
    everything, bits = reference.all_rows(truth.columns), reference.all_bits(3)
    joint = np.exp(truth.log_joint(everything))
    after = truth.posterior(rows).mean(axis=0) @ (joint / joint.sum(axis=0)).T

    def moment(rows, weights):
        return (reference.to_units(rows, truth.columns).T * weights) @ truth.posterior(rows) @ bits

    assert_allclose(found[0, (0, 1)], moment(rows, 1 / 4) - moment(everything, after), atol=0.015)


def wake_sleep(model, algorithm, n_draws):
    return objective_of(
        WakeSleep, model, [], algorithm, n_importance_samples=n_draws, n_gibbs_steps=8
    )


def assert_generative_gradient(found, truth, objective_value):
    for layer, bias in enumerate(truth.intercepts):
        assert_allclose(found[layer, 0], reference.derivative(objective_value, bias), atol=0.04)
    for layer, coef in enumerate(truth.coefs):
        assert_allclose(
            found[layer, (0, 1)], reference.derivative(objective_value, coef), atol=0.04
        )
    if truth.A is not None:
        expected = reference.derivative(objective_value, truth.A) * (truth.A != 0)
        assert_allclose(found[0, (1 + bool(truth.coefs), 0)].T, expected, atol=0.04)


def log_recognition(truth, units, coefs, intercepts):
    """log q(h | v), as (rows, hidden states)."""
    total, below = 0, units[:, None]
    for h, coef, intercept in zip(truth.hidden_layers(), coefs, intercepts, strict=True):
        p = 1 / (1 + np.exp(-(below @ coef + intercept)))
        total, below = total + np.log(np.where(h, p, 1 - p)).sum(axis=-1), h
    return total


def assert_recognition_gradient(found, truth, model, rows, weights):
    """Check against the derivative of log q, averaged under fixed weights."""
    coefs, intercepts = model.recognition_coefs_, model.recognition_intercepts_
    units = reference.to_units(rows, truth.columns)

    def value():
        return (weights * log_recognition(truth, units, coefs, intercepts)).sum()

    for layer, (coef, intercept) in enumerate(zip(coefs, intercepts, strict=True)):
        group = len(truth.intercepts) + layer
        assert_allclose(found[group, (0, 1)], reference.derivative(value, coef), atol=0.04)
        assert_allclose(found[group, 1], reference.derivative(value, intercept), atol=0.04)


def dreams_of(truth):
    """Every row, and its joint probability with each hidden state."""
    everything = reference.all_rows(truth.columns)
    return everything, np.exp(truth.log_joint(everything)) * truth.volume()


def with_poor_recognition(layout, column_set):
    truth, model = tiny(layout, column_set)
    for coef in model.recognition_coefs_:
        coef *= 0.3
    return truth, model


@every_column_set
@pytest.mark.parametrize("layout", DIRECTED)
@pytest.mark.parametrize("holes", [False, True])
def test_reweighted_wake_sleep(layout, column_set, holes):
    truth, model = with_poor_recognition(layout, column_set)
    rows, batch = data_for(truth, holes)
    found = mean_gradients(wake_sleep(model, "rws", 400), batch[:200], n_steps=12)
    assert_generative_gradient(found, truth, lambda: np.mean(list(map(truth.log_marginal, rows))))
    if not holes:
        everything, dreams = dreams_of(truth)
        weights = np.vstack([truth.posterior(rows) / len(rows), dreams])
        assert_recognition_gradient(found, truth, model, np.vstack([rows, everything]), weights)


@every_column_set
@pytest.mark.parametrize("layout", DIRECTED[:3])
def test_posterior_gibbs_sampling(layout, column_set):
    truth, model = with_poor_recognition(layout, column_set)
    rows, batch = data_for(truth, holes=truth.A is None)
    found = mean_gradients(wake_sleep(model, "gibbs", 1), batch, n_steps=15)
    assert_generative_gradient(found, truth, lambda: np.mean(list(map(truth.log_marginal, rows))))


@every_column_set
@pytest.mark.parametrize("layout", DIRECTED[:3])
def test_wake_sleep(layout, column_set):
    truth, model = with_poor_recognition(layout, column_set)
    rows, batch = data_for(truth)
    found = mean_gradients(wake_sleep(model, "wake-sleep", 1), batch)
    units = reference.to_units(rows, truth.columns)
    q = np.exp(
        log_recognition(truth, units, model.recognition_coefs_, model.recognition_intercepts_)
    )
    assert_generative_gradient(found, truth, lambda: (q * truth.log_joint(rows)).sum() / len(rows))
    assert_recognition_gradient(found, truth, model, *dreams_of(truth))


@pytest.mark.parametrize("layout", ["rbm", "bm", "sbn", "autoregressive sbn"])
def test_gradient_of_a_gaussian_scale(layout):
    truth, model = tiny(layout, "mixed")
    rows, batch = data_for(truth)
    objective = (
        wake_sleep(model, "rws", 200) if layout in DIRECTED else contrastive(model, batch, "pcd")
    )
    slopes = []
    for _ in range(15):
        objective.gradients(Batch(batch))
        seen = objective.evidence()
        slopes.append(seen.weights @ (1 + seen.data * (seen.field - seen.data)))
    found = np.mean(slopes, axis=0)[reference.is_gaussian(truth.columns)]
    log_gain = np.zeros(1)

    def value():
        return truth.log_prob(rows * np.exp([0, 0, log_gain[0], 0])).mean() + log_gain[0]

    assert_allclose(found, reference.derivative(value, log_gain), atol=0.1)


def test_a_row_with_missing_cells_starts_from_a_chain_in_its_own_mode():
    model = RestrictedBoltzmannMachine.from_parameters(
        np.full((1, 8), 6.0), np.full(8, -3.0), [-24.0]
    )
    values = np.repeat(np.float32([[0] * 8, [1] * 8]), 50, axis=0)
    objective = contrastive(model, values, "pcd")
    for layer in objective.chains:
        layer[...] = np.arange(len(layer))[:, None] % 2
    chosen = objective.matching_chains(values, np.tile(np.arange(8) > 3, (100, 1)))
    assert_allclose(chosen % 2, values[:, 0])
