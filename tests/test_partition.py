"""log Z on trained models: its error, its error bar, its cache and its warning."""

import numpy as np
import pytest
from helpers import quick, tiny
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

from skbm import RestrictedBoltzmannMachine
from skbm._inference import partition
from skbm._inference.modes import Modes
from skbm._ops import Noise

BITS = load_digits().data > 7


@pytest.fixture(scope="module")
def trained():
    return quick(RestrictedBoltzmannMachine, 16, n_iter=150).fit(BITS)


def test_default_effort_is_within_a_twentieth_of_a_nat(trained):
    exact = trained.log_partition()
    assert exact.exact
    assert trained.log_partition(method="ais").value == pytest.approx(exact.value, abs=0.05)


def test_the_error_bar_is_honest(trained):
    exact = trained.log_partition().value
    runs = [
        trained.log_partition(method="ais", n_steps=150, random_state=seed) for seed in range(40)
    ]
    errors = np.array([(run.value - exact) / run.stderr for run in runs])
    assert 0.7 < np.sqrt(np.mean(errors**2)) < 1.4


def test_short_runs_bracket_the_truth(trained):
    def mean_of(method):
        runs = [
            trained.log_partition(method=method, n_chains=4, n_steps=5, random_state=seed)
            for seed in range(10)
        ]
        return np.mean([run.value for run in runs])

    assert mean_of("ais") < trained.log_partition().value < mean_of("reverse-ais")


def test_the_cache_follows_the_parameters():
    truth, model = tiny("rbm", "bernoulli")
    model.log_partition()
    truth.W *= 2
    model.components_ *= 2
    assert model.log_partition().value == pytest.approx(truth.log_z())
    model.partial_fit(np.eye(4))
    truth.W, truth.a, truth.b = (
        model.components_.T,
        model.intercept_visible_,
        model.intercept_hidden_,
    )
    assert model.log_partition().value == pytest.approx(truth.log_z())


def test_an_estimate_that_stays_poor_says_so(monkeypatch):
    monkeypatch.setattr(partition, "_MOST_STEPS", 3)
    weights = np.random.default_rng(0).normal(0, 0.3, (200, 200))
    glass = RestrictedBoltzmannMachine.from_parameters(
        weights, -weights.sum(axis=0) / 2, -weights.sum(axis=1) / 2
    )
    with pytest.warns(ConvergenceWarning, match="log Z is uncertain"):
        glass.set_params(random_state=0).score(np.eye(200))


@pytest.mark.parametrize("params", [{}, {"n_iter": 30}, {"n_iter": 20, "algorithm": "pt"}])
def test_training_and_sampling_keep_the_weights_of_separated_modes(params):
    rng = np.random.default_rng(0)
    X = (rng.random((3000, 1)) < 0.8) ^ (rng.random((3000, 60)) < 0.05)
    model = RestrictedBoltzmannMachine(12, random_state=0, **params).fit(X)
    on = model.sample(20_000, random_state=0).mean(axis=1) > 0.5
    assert on.mean() == pytest.approx(0.8, abs=0.05)
    exact = model.log_partition().value
    assert model.log_partition(method="ais").value == pytest.approx(exact, abs=0.05)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("skbm._inference.undirected.LOG2_CELLS_ONCE", -1)
        tempered = model.sample(2000, random_state=0).mean(axis=1) > 0.5
    assert tempered.mean() == pytest.approx(on.mean(), abs=0.04)


@pytest.mark.parametrize(("n_columns", "noise"), [(16, 0.05), (40, 0.15)])
def test_modes_that_chains_cross_only_now_and_then_keep_their_weights(n_columns, noise):
    rng = np.random.default_rng(0)
    is_on = rng.random((500, 1)) < 0.8
    X = is_on ^ (rng.random((500, n_columns)) < noise)
    for seed in range(2):
        samples = RestrictedBoltzmannMachine(12, random_state=seed).fit(X).sample(20_000)
        assert (samples.mean(axis=1) > 0.5).mean() == pytest.approx(is_on.mean(), abs=0.06)


@pytest.mark.parametrize("reverse", [False, True])
def test_annealing_allows_for_chains_that_reach_another_mode(reverse, monkeypatch):
    # Two clusters that are never merged, although chains cross between them freely.
    monkeypatch.setattr("skbm._inference.modes.MOST_CLUSTERS", 2)
    (truth, model), rng = tiny("rbm", "bernoulli"), Noise(0)
    network = model._networks()[0]
    starts = [rng.generator.integers(2, size=(3000, units.width)) for units in network.units]
    modes = Modes.find(network, starts, np.full((1, 4), np.nan), rng, most_leak=np.inf)
    assert len(modes) == 2
    estimate = partition.Annealer(modes, 0).estimate(20_000, 200, reverse)
    assert estimate.value == pytest.approx(truth.log_z(), abs=0.1)
