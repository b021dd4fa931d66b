"""Saved models hold plain data, and open again whole."""

import pickle
import pickletools
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from helpers import CLASSIFIERS, DEEP, ESTIMATORS, animals, quick, with_holes
from numpy.testing import assert_allclose, assert_array_equal

from skbm import BoltzmannMachine, RBMClassifier
from skbm._learn.state import Progress

FRAME, LABELS = with_holes(animals()), animals()["lays"]


@pytest.fixture(scope="module", params=[*ESTIMATORS, *DEEP, *CLASSIFIERS])
def model(request):
    is_deep = request.param.__name__.startswith("Deep")
    return quick(request.param, (6, 4) if is_deep else 8).fit(FRAME, LABELS)


def scores_of(model, rows):
    return model.predict_log_proba(rows) if hasattr(model, "predict") else model.score_samples(rows)


def trained_on(model, rows):
    """Return the model after training has resumed from where it stood."""
    labels = np.resize(getattr(model, "classes_", 0), len(rows))
    return model.set_params(warm_start=True, n_iter=1).fit(rows, labels)


def through_joblib(model, folder):
    joblib.dump(model, folder / "model")
    return joblib.load(folder / "model", mmap_mode="r")


def through_skops(model, _):
    return skops.io.loads(skops.io.dumps(model), trusted=[type(model)])


@pytest.mark.parametrize(
    "reopen", [lambda model, _: pickle.loads(pickle.dumps(model)), through_joblib, through_skops]
)
def test_a_reopened_model_scores_samples_and_trains_the_same(model, reopen, tmp_path):
    reopened, twin = reopen(model, tmp_path), pickle.loads(pickle.dumps(model))
    assert_array_equal(scores_of(reopened, FRAME[:20]), scores_of(model, FRAME[:20]))
    if hasattr(model, "sample"):
        pd.testing.assert_frame_equal(reopened.sample(5), model.sample(5))
    assert_allclose(*(trained_on(m, FRAME).transform(FRAME[:20]) for m in (reopened, twin)))


def test_a_pickle_names_no_inner_class(model):
    texts = {
        text for _, text, _ in pickletools.genops(pickle.dumps(model)) if isinstance(text, str)
    }
    assert {text for text in texts if text.startswith(("skbm", "pandas.", "sklearn"))} == {
        type(model).__module__
    }


def test_a_later_format_is_refused(model):
    with pytest.raises(ValueError, match="Upgrade skbm"):
        type(model)().__setstate__(model.__getstate__() | {"format_version": 99})


@pytest.mark.parametrize("model", [*ESTIMATORS, *DEEP, RBMClassifier], indirect=True)
def test_fitted_attributes_rebuild_the_model(model):
    names = ["components", "intercept_visible", "intercept_hidden"]
    if isinstance(model, BoltzmannMachine):
        names += ["visible_couplings", "hidden_couplings"]
    if isinstance(model, RBMClassifier):
        names += ["class_components", "intercept_class"]
    if hasattr(model, "coefs_"):
        names = ["coefs", "intercepts"]
    names += ["visible_units", "categories", "marginals", "visible_location", "visible_scale"]
    hidden = {"hidden_units": model.hidden_units_} if hasattr(model, "hidden_units") else {}
    rebuilt = type(model).from_parameters(
        **{name: getattr(model, f"{name}_") for name in names}, **hidden
    )
    rows = FRAME.dropna()[:20]
    assert_allclose(rebuilt.score_samples(np.asarray(rows)), model.score_samples(rows), atol=1e-9)


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("saved/*.pickle")), ids=lambda path: path.stem
)
def test_models_saved_by_each_release_still_work(path):
    """Each file holds a model, some rows, and the features and scores that it gave then."""
    model, cells, features, scores = pickle.loads(path.read_bytes())
    rows = pd.DataFrame(cells, columns=model.feature_names_in_)
    # Mean field stops within 1e-4 of its fixed point, wherever it starts.
    assert_allclose(model.transform(rows), features, atol=1e-5)
    assert_allclose(scores_of(model, rows), scores, atol=1e-6)
    assert not hasattr(model, "sample") or model.sample(2).columns.equals(rows.columns)
    assert not np.allclose(trained_on(model, rows).transform(rows), features)


@pytest.mark.parametrize("kind", [*ESTIMATORS, *DEEP, RBMClassifier])
@pytest.mark.parametrize("algorithm", [{}, {"algorithm": "cd"}])
def test_a_saved_model_holds_no_training_row(kind, algorithm):
    X = np.random.default_rng(0).integers(2, size=(30, 60)).astype(float)
    params = {} if kind is ESTIMATORS[2] else algorithm
    model = kind(
        (64, 8) if kind in DEEP else 64, n_iter=200, weight_decay=0, random_state=0, **params
    )
    saved = pickle.dumps(model.fit(X, X[:, 0]))
    assert not any(
        row.astype(dtype).tobytes() in saved for row in X for dtype in ("f4", "f8", "u1")
    )


@pytest.mark.parametrize("kind", [*ESTIMATORS, *DEEP, RBMClassifier])
def test_a_resumed_copy_equals_the_original_and_needs_its_training_state(kind):
    original = quick(kind, (6, 4) if kind in DEEP else 8, n_gibbs_steps=2).fit(FRAME, LABELS)
    copy, forgetful = (pickle.loads(pickle.dumps(original)) for _ in range(2))
    forgetful._progress = Progress()
    features = [
        m.partial_fit(FRAME, LABELS).transform(FRAME[:20]) for m in (original, copy, forgetful)
    ]
    assert_array_equal(features[1], features[0])
    assert not np.allclose(features[2], features[0])


class Sized(ESTIMATORS[0]):
    def __init__(self, n_components):
        super().__init__(n_components, n_iter=2)


def test_a_subclass_with_a_required_argument_opens():
    model = Sized(3).fit(FRAME)
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(FRAME), model.transform(FRAME))
