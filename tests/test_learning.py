"""Training reaches what it should, and says so when it does not."""

import numpy as np
import pytest
from helpers import (
    ESTIMATORS,
    bars_and_stripes,
    clustered_bits,
    clustered_numbers,
    independent_score,
    parity,
    quick,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline

from skbm import BoltzmannMachine, DivergenceError, RestrictedBoltzmannMachine, SigmoidBeliefNetwork
from skbm._learn.trainer import Trainer

every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS)


@every_estimator
@pytest.mark.parametrize("patterns", [bars_and_stripes(), parity()], ids=["bars", "parity"])
def test_learns_what_independent_units_cannot(estimator, patterns):
    model = estimator(12, random_state=0).fit(np.tile(patterns, (1500 // len(patterns), 1)))
    best, independent = -np.log(len(patterns)), independent_score(patterns, patterns)
    assert model.score(patterns) > best - 0.25 * (best - independent)


@pytest.mark.parametrize(
    ("estimator", "params"),
    [
        *((e, {"algorithm": a}) for e in ESTIMATORS[:2] for a in ("cd", "pt")),
        *((e, {"optimizer": o}) for e in ESTIMATORS for o in ("sgd", "adam", "whitened")),
        (RestrictedBoltzmannMachine, {"batch_size": 10, "n_chains": 37, "n_iter": 10}),
        (BoltzmannMachine, {"inference": "gibbs"}),
        (BoltzmannMachine, {"lateral": "visible"}),
        (BoltzmannMachine, {"lateral": "hidden"}),
        (BoltzmannMachine, {"n_components": 0, "algorithm": "pcd"}),
        (SigmoidBeliefNetwork, {"algorithm": "wake-sleep"}),
        (SigmoidBeliefNetwork, {"algorithm": "gibbs"}),
        (SigmoidBeliefNetwork, {"n_components": (6, 3, 1)}),
        (SigmoidBeliefNetwork, {"n_components": 0, "autoregressive": True}),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_every_way_to_train_learns(estimator, params):
    X, test = clustered_bits()[0], clustered_bits(seed=1)[0]
    model = quick(estimator, **{"n_iter": 100, **params}).fit(X)
    assert model.score(test) > independent_score(X, test) + 1.5


@pytest.mark.filterwarnings("ignore:lbfgs")
def test_default_features_classify_digits():
    """Pixels at other scales give these very features; test_ordinary_data.py shows that."""
    X, y = load_digits(return_X_y=True)
    pipeline = make_pipeline(RestrictedBoltzmannMachine(random_state=0), LogisticRegression())
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    assert cross_val_score(pipeline, X, y, cv=folds).mean() >= 0.975


@every_estimator
def test_gaussian_samples_have_the_spread_of_the_data(estimator):
    X = clustered_numbers()[0] * [1, 10, 100, 1e-3, 1] + 50
    # One layer of independent causes cannot keep clusters from combining into new ones.
    layers = (8, 8) if estimator is SigmoidBeliefNetwork else 8
    # A single short fit misses the means by up to 0.2 deviations.
    samples = np.vstack([estimator(layers, random_state=at).fit(X).sample(2000) for at in (0, 1)])
    assert_allclose(samples.std(axis=0), X.std(axis=0), rtol=0.12)
    assert (abs(samples.mean(axis=0) - X.mean(axis=0)) < 0.2 * X.std(axis=0)).all()
    assert_allclose(np.corrcoef(samples.T), np.corrcoef(X.T), atol=0.15)


@every_estimator
def test_a_fixed_run_has_a_record_for_each_epoch(estimator):
    model = quick(estimator, n_iter=7, early_stopping=False).fit(clustered_bits()[0])
    assert model.n_iter_ == 7
    assert [record["epoch"] for record in model.history_] == list(range(1, 8))
    assert (np.diff([record["learning_rate"] for record in model.history_]) < 0).all()
    assert np.isnan([record["validation_score"] for record in model.history_]).all()


@pytest.mark.parametrize("estimator", [RestrictedBoltzmannMachine, SigmoidBeliefNetwork])
def test_early_stopping_prevents_overfitting(estimator):
    X, test = (clustered_bits(150, 18, noise=0.25, seed=seed)[0] for seed in (0, 1))
    settings = {"n_components": 40, "n_iter": 1500, "weight_decay": 0.0}
    stopped = quick(estimator, **settings).fit(X)
    unstopped = quick(estimator, early_stopping=False, **settings).fit(X)
    assert stopped.n_iter_ < 1500
    assert stopped.score(test) > unstopped.score(test) + 0.3


def test_the_held_out_measure_is_the_log_likelihood():
    X, test = (clustered_numbers(5000, seed=seed)[0] * 30 for seed in (0, 1))
    model = quick(RestrictedBoltzmannMachine, n_iter=40, n_gibbs_steps=5).fit(X)
    measured = np.array([record["validation_score"] for record in model.history_])
    assert np.nanmax(measured) == pytest.approx(model.score(test), abs=0.3)


@every_estimator
def test_partial_fit_and_warm_start_go_on_learning(estimator):
    X, test = clustered_bits()[0], clustered_bits(seed=1)[0]
    model = quick(estimator, n_iter=3).fit(X)
    before = model.score(test)
    model.set_params(warm_start=True, n_iter=40).fit(X)
    assert (model.n_iter_, len(model.history_)) == (43, 43)
    assert model.score(test) > before + 0.5
    streamed = quick(estimator)
    for chunk in np.split(np.tile(X, (40, 1)), 120):
        streamed.partial_fit(chunk)
    assert streamed.score(test) > independent_score(X, test) + 1.5


def test_an_interrupted_fit_can_be_resumed(monkeypatch):
    X = clustered_bits()[0]
    run_round, rounds = Trainer.run_round, iter(range(25))

    def interrupted(*arguments):
        if next(rounds, None) is None:
            raise KeyboardInterrupt
        run_round(*arguments)

    model = quick(RestrictedBoltzmannMachine, n_iter=1000, warm_start=True)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "run_round", interrupted)
        model.fit(X)
    done = model.n_iter_
    assert 0 < done < 1000
    # A snapshot at the full rate swings by a nat from seed to seed.
    assert model.score(X) > independent_score(X, X) + 0.5
    assert model.set_params(n_iter=2).fit(X).n_iter_ == done + 2


@every_estimator
@pytest.mark.parametrize("rate", [3000.0, 1e30])
@pytest.mark.parametrize("data", [clustered_bits, clustered_numbers])
def test_divergence_is_reported_and_leaves_the_model_as_it_was(estimator, rate, data):
    X = data()[0]
    model = quick(estimator).fit(X)
    features = model.transform(X)
    with pytest.raises(DivergenceError, match="learning_rate"):
        model.set_params(learning_rate=rate, warm_start=True).fit(X)
    assert_array_equal(model.transform(X), features)
    assert len(model.history_) == model.n_iter_ == 20


def test_an_automatic_rate_that_diverges_is_lowered(monkeypatch):
    X = clustered_bits()[0]
    check, verdicts = Trainer.check_finite, iter([False])

    def fails_once(trainer):
        if not next(verdicts, True):
            raise DivergenceError("the parameters are no longer finite")
        check(trainer)

    usual = quick(RestrictedBoltzmannMachine).fit(X).history_[0]["learning_rate"]
    monkeypatch.setattr(Trainer, "check_finite", fails_once)
    retried = quick(RestrictedBoltzmannMachine).fit(X)
    assert retried.history_[0]["learning_rate"] == pytest.approx(usual / 5)


def test_sparsity_target_and_weight_decay_act():
    X = clustered_bits()[0]
    plain = quick(RestrictedBoltzmannMachine, 20, n_iter=100).fit(X)
    sparse = quick(RestrictedBoltzmannMachine, 20, n_iter=100, sparsity_target=0.1).fit(X)
    decayed = quick(RestrictedBoltzmannMachine, 20, n_iter=100, weight_decay=0.05).fit(X)
    assert sparse.transform(X).mean() == pytest.approx(0.1, abs=0.03)
    assert np.linalg.norm(decayed.components_) < 0.6 * np.linalg.norm(plain.components_)


def test_the_number_of_chains_does_not_change_contrastive_divergence():
    X = clustered_bits()[0]
    usual, one = (
        quick(RestrictedBoltzmannMachine, algorithm="cd", n_chains=n).fit(X) for n in ("auto", 1)
    )
    assert_array_equal(one.components_, usual.components_)


def test_a_warm_start_obeys_a_new_layout():
    X = clustered_bits()[0]
    model = quick(BoltzmannMachine, 3, warm_start=True).fit(X)
    mask = np.add.outer(np.arange(12), np.arange(12)) % 2 == 1
    model.set_params(coupling_mask=mask, lateral="visible").fit(X)
    assert_array_equal(model.visible_couplings_ != 0, mask)
    assert not model.hidden_couplings_.any()
    model = quick(SigmoidBeliefNetwork, autoregressive=True, warm_start=True).fit(X)
    assert model.set_params(autoregressive=False).fit(X).autoregressive_coef_ is None


@every_estimator
def test_small_numpy_integers_count_like_plain_ones(estimator):
    params = {"n_iter": np.uint8(60), "batch_size": np.uint8(100), "n_mean_field_iter": np.uint8(9)}
    assert quick(estimator, np.uint8(8), **params).fit(clustered_bits()[0]).n_iter_ == 60


def test_training_goes_back_and_slows_down_after_a_collapse(monkeypatch):
    X, run_round = clustered_bits()[0], Trainer.run_round
    ruin = iter([True])

    def ruined_once(trainer, *arguments):
        run_round(trainer, *arguments)
        if trainer.objective.state.progress.n_updates > 700 and next(ruin, False):
            trainer.objective.network.biases[0] += 300

    monkeypatch.setattr(Trainer, "run_round", ruined_once)
    model = quick(RestrictedBoltzmannMachine, n_iter=300).fit(X)
    assert model.score(X) > independent_score(X, X) + 1.5
    rates = np.array([record["learning_rate"] for record in model.history_])
    assert rates[250] == pytest.approx(0.05 * (1 - 250 / 300) / 2, rel=0.1)


def test_missing_gaussian_cells_of_a_belief_network_stay_in_range():
    X = load_wine().data[np.random.default_rng(1).permutation(178)]
    model = SigmoidBeliefNetwork(visible_units="gaussian", random_state=0).fit(X[:120])
    for column in (6, 12):
        holed = np.where(np.arange(13) == column, np.nan, X[120:140])
        assert (abs(model.impute(holed) - X.mean(axis=0)) < 5 * X.std(axis=0)).all()
        assert model.score(holed) > model.score(X[120:140]) - 5
