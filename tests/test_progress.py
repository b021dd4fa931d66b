"""Progress bars, scikit-learn's callbacks and Ctrl-C."""

import inspect
import sys

import numpy as np
import pytest
from helpers import CLASSIFIERS, DEEP, ESTIMATORS, clustered_bits, quick
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

from skbm import DeepBeliefNetwork, RestrictedBoltzmannMachine
from skbm._learn.monitor import Monitor
from skbm._ops import workers

X, y = clustered_bits()
every_estimator = pytest.mark.parametrize(
    "model",
    [
        *map(quick, [*ESTIMATORS, CLASSIFIERS[0]]),
        *(quick(kind, (6, 4)) for kind in DEEP),
        quick(CLASSIFIERS[1], n_fine_tune_iter=20),
    ],
    ids=lambda model: type(model).__name__,
)


def test_the_bar_shows_each_stage_the_time_left_and_the_held_out_score(capsys):
    quick(DeepBeliefNetwork, (6, 4), verbose=1).fit(X)
    shown = capsys.readouterr().err
    for text in ("layer 2: 100%", "DeepBeliefNetwork: 100%", "<00:00", "held-out log-likelihood"):
        assert text in shown


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("verbose", [0, 1])
def test_annealing_and_sampling_show_bars_only_if_verbose(verbose, capsys, monkeypatch):
    monkeypatch.setattr(workers, "_QUIET_SECONDS", 0)
    model = quick(RestrictedBoltzmannMachine).fit(X).set_params(verbose=verbose)
    model.log_partition(n_steps=20)
    model.sample(40, n_burn_in=10)
    shown = capsys.readouterr().err
    assert ("Annealing: 100%" in shown, "Sampling: 100%" in shown) == (verbose, verbose)


def test_without_tqdm_training_goes_on_and_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    with pytest.warns(UserWarning, match="'progress' extra"):
        assert quick(RestrictedBoltzmannMachine, verbose=1).fit(X).n_iter_ == 20


class StopAfter:
    def __init__(self, n_epochs):
        self.n_epochs, self.events = n_epochs, []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context):
        self.events.append(f"end {context.task_name}")
        return self.events.count("end epoch") >= self.n_epochs


@pytest.mark.parametrize(("stop_after", "n_epochs"), [(2, 2), (99, 20)])
@every_estimator
def test_a_callback_sees_each_epoch_and_can_stop_training(model, stop_after, n_epochs):
    base = pytest.importorskip("sklearn.callback").FitCallback
    callback = type("Callback", (StopAfter, base), {})(stop_after)
    model.set_callbacks(callback).fit(X, y).set_callbacks()
    epochs = ["begin epoch", "end epoch"] * n_epochs
    assert callback.events == ["setup", "begin fit", *epochs, "end fit", "teardown"]
    assert n_epochs <= model.n_iter_ <= n_epochs + 2
    assert np.isfinite(model.transform(X)).all()


def test_a_scoring_monitor_sees_the_score_rise_and_leaves_the_fit_alone():
    callback = pytest.importorskip("sklearn.callback")
    # scikit-learn 1.10 renamed it.
    keyword = next(iter(inspect.signature(callback.ScoringMonitor).parameters))
    monitor = callback.ScoringMonitor(**{keyword: "accuracy"})
    model = quick(CLASSIFIERS[0], n_iter=8).set_callbacks(monitor)
    make_pipeline(model).fit(X, y)
    log = monitor.get_logs()
    scores = [record["accuracy"] for record in getattr(log, "train_scores", None) or log.data]
    assert len(scores) == 9
    assert min(scores) < model.score(X, y) - 0.3
    assert scores.count(model.score(X, y)) >= 2
    assert_array_equal(model.components_, clone(model).set_callbacks().fit(X, y).components_)


@pytest.mark.parametrize("stage", ["Pretraining layer 2", "Deep"])
@pytest.mark.parametrize("kind", [*DEEP, CLASSIFIERS[1]])
def test_a_deep_model_resumes_after_ctrl_c(kind, stage, monkeypatch):
    model, run = quick(kind, (8, 6), n_iter=60, n_gibbs_steps=3, early_stopping=False), Monitor.run

    def interrupt(n_ended, _):
        if n_ended > 6:
            raise KeyboardInterrupt

    def interrupted(monitor, *arguments):
        if monitor.name.startswith(stage):
            monitor.listener = interrupt
        return run(monitor, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Monitor, "run", interrupted)
        model.fit(X, y)
    before = model.score(X, y)
    assert model.set_params(warm_start=True).fit(X, y).score(X, y) > before


def test_ctrl_c_inside_backpropagation_is_not_swallowed(monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    model = quick(CLASSIFIERS[1])
    monkeypatch.setattr(MLPClassifier, "_backprop", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert model.predict(X).shape == y.shape


@pytest.mark.parametrize(
    "model",
    [
        quick(RestrictedBoltzmannMachine),
        quick(ESTIMATORS[1], 0),
        quick(DeepBeliefNetwork, (4, 3), fine_tune=False),
        quick(CLASSIFIERS[1], n_fine_tune_iter=2),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore:L-BFGS")
def test_every_fit_gives_callbacks_its_labels_and_weights(model):
    base = pytest.importorskip("sklearn.callback").FitCallback
    seen, weights = [], np.arange(len(X)) % 3

    class Listener(StopAfter, base):
        # scikit-learn 1.9 passes the weights as metadata, and 1.10 as a keyword, if asked to.
        def on_fit_task_end(self, estimator, context, *, y=None, metadata=None):
            seen.append((context.task_name, y, metadata["sample_weight"]))

        def with_keyword(self, estimator, context, *, y=None, sample_weight=None):
            seen.append((context.task_name, y, sample_weight))

        if hasattr(base, "_accept_sample_weight"):
            on_fit_task_end = with_keyword

        def _accept_sample_weight(self, hook_name):
            return hook_name == "on_fit_task_end"

    clone(model).set_callbacks(Listener(0)).fit(X, y, sample_weight=weights)
    assert seen[-1][0] == "fit"
    assert all(labels is y and given is weights for _, labels, given in seen)
