"""RBMClassifier against enumeration, and both classifiers on data."""

import numpy as np
import pandas as pd
import pytest
import reference
from gradients import data_for, mean_gradients, objective_of
from helpers import CLASSIFIERS, animals, assert_drawn_from, clustered_bits, quick, with_holes
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.neural_network import MLPClassifier

from skbm import DeepBeliefClassifier, RBMClassifier
from skbm._learn.data import Batch
from skbm._learn.labelled import Labelled
from skbm._learn.loop import _Check

every_column_set = pytest.mark.parametrize("column_set", ["bernoulli", "mixed"])
either = pytest.mark.parametrize("classifier", CLASSIFIERS)


def tiny_classifier(column_set, n_hidden=3):
    """The reference is a restricted machine whose last column is the class."""
    columns = reference.COLUMN_SETS[column_set]
    truth = reference.Machine.random([*columns, 3], n_hidden, False)
    arrays = truth.W[:-3].T, truth.a[:-3], truth.b, truth.W[-3:].T, truth.a[-3:]
    params = {"classes": ["a", "b", "c"], "random_state": 0, **reference.column_arguments(columns)}
    return truth, RBMClassifier.from_parameters(*arrays, **params)


def log_joints(truth, rows):
    return np.array([[truth.log_marginal([*row[:-1], y]) for y in range(3)] for row in rows])


@every_column_set
@pytest.mark.parametrize("n_hidden", [1, 3])
def test_probabilities_scores_and_features(column_set, n_hidden):
    truth, model = tiny_classifier(column_set, n_hidden)
    rows = np.vstack([data_for(truth)[0], data_for(truth, holes=True)[0]])
    joint = np.exp(log_joints(truth, rows))
    assert_allclose(model.predict_proba(rows[:, :-1]), (joint.T / joint.sum(axis=1)).T, atol=1e-6)
    assert_allclose(model.score_samples(rows[:, :-1]), np.log(joint.sum(axis=1)), atol=1e-6)
    options, mass = truth.completions(np.append(rows[0, :-1], np.nan))
    means = mass / mass.sum() @ truth.posterior(options) @ reference.all_bits(n_hidden)
    assert_allclose(model.transform(rows[:1, :-1])[0], means)


@every_column_set
@pytest.mark.usefixtures("as_if_large")
def test_complete_rows_stay_exact_in_a_large_model_and_holes_come_close(column_set):
    truth, model = tiny_classifier(column_set)
    for holes, tolerance in ((False, 1e-9), (True, 0.08)):
        rows = data_for(truth, holes)[0]
        joint = np.exp(log_joints(truth, rows))
        expected = joint / joint.sum(axis=1, keepdims=True)
        assert_allclose(model.predict_proba(rows[:, :-1]), expected, atol=tolerance)


@every_column_set
@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize(("label", "code"), [("b", 1), (None, np.nan)])
def test_samples_of_a_class(column_set, large, label, code, request):
    truth, model = tiny_classifier(column_set)
    if large:
        request.getfixturevalue("as_if_large")
    rows, mass = truth.completions([np.nan] * 4 + [code])
    samples = model.sample(4000, y=label, n_burn_in=80)
    assert_drawn_from(samples, rows[:, :-1], mass, truth.columns[:-1])


@every_column_set
@pytest.mark.parametrize(
    ("discriminative", "generative", "n_unlabelled"), [(1, 0, 0), (0, 1, 0), (1, 0.5, 0), (1, 1, 2)]
)
def test_gradient(column_set, discriminative, generative, n_unlabelled):
    truth, model = tiny_classifier(column_set)
    rows, batch = data_for(truth)
    classes = rows[:, -1].astype(int)
    is_labelled = np.arange(4) >= n_unlabelled
    labels = np.resize(np.where(is_labelled, classes, -1), len(batch))
    terms = {"term_weights": (discriminative, generative), "oversampling": 3.0}
    objective = objective_of(Labelled, model, batch, "pcd", **terms)
    found = mean_gradients(objective, batch[:, :-3], n_burn_in=10, labels=labels)

    def value():
        joints = log_joints(truth, rows)
        joint, marginal = joints[range(4), classes], np.log(np.exp(joints).sum(axis=1))
        seen = np.average(np.where(is_labelled, joint, marginal), weights=3 - 2 * is_labelled)
        return discriminative * (joint - marginal)[is_labelled].mean() + generative * seen

    W, a, b = (reference.derivative(value, array) for array in (truth.W, truth.a, truth.b))
    expected = {0: a[:-3], 1: b, 2: a[-3:], (0, 1): W[:-3], (1, 2): W[-3:].T}
    for key, gradient in expected.items():
        assert_allclose(found[0, key], gradient, atol=0.025, err_msg=str(key))


@pytest.mark.parametrize("objective", ["hybrid", "generative", "discriminative"])
def test_each_objective_learns_the_clusters(objective):
    model = RBMClassifier(8, objective=objective, n_iter=60, random_state=0)
    assert model.fit(*clustered_bits()).score(*clustered_bits(seed=1)) > 0.93


@either
def test_unlabelled_rows_help(classifier):
    (X, y), test = (clustered_bits(900, 60, noise=0.3, seed=seed) for seed in (2, 3))
    few = np.concatenate([np.flatnonzero(y == label)[:2] for label in range(4)])
    model = classifier(8, n_iter=100, random_state=0)
    alone = model.fit(X[few], y[few]).score(*test)
    helped = model.fit(X[few], y[few], X_unlabelled=X).score(*test)
    assert helped > max(alone + 0.05, 0.9)


@either
def test_a_mixed_frame_with_holes_and_unlabelled_rows_of_other_categories(classifier):
    frame = with_holes(animals())
    X, y = frame.drop(columns="species"), animals()["species"]
    extra = X[:40].assign(lays="maybe")
    model = classifier(16, n_iter=100, random_state=0).fit(X[:300], y[:300], X_unlabelled=extra)
    assert model.categories_[3] == ["maybe", "no", "yes"]
    assert model.score(X[300:], y[300:]) > 0.9


@either
def test_the_container_and_the_row_order_do_not_matter(classifier):
    X, y = clustered_bits(200)
    plain = quick(classifier).fit(X[:80], y[:80], X_unlabelled=X[80:]).predict_proba(X)
    other = quick(classifier).fit(
        sparse.csr_array(X[79::-1]), pd.Series(y[79::-1]), X_unlabelled=X[80:].astype(bool)
    )
    assert_allclose(other.predict_proba(X), plain, atol=1e-6)


@either
def test_equal_rows_of_different_classes_give_their_odds(classifier):
    model = classifier(4, random_state=0)
    model.fit([[0, 1], [0, 1], [1, 0], [1, 0]], [0, 1, 0, 1], sample_weight=[160, 40, 40, 160])
    assert_allclose(model.predict_proba([[0, 1], [1, 0]])[:, 0], [0.8, 0.2], atol=0.07)


@either
def test_bad_labels_leave_a_fitted_classifier_as_it_was(classifier):
    X, y = clustered_bits(100)
    model = quick(classifier).fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="Unknown label type"):
        model.fit(X, y + 0.5 * X[:, 0])
    with pytest.raises(ValueError, match="features"):
        model.fit(X, y % 2, X_unlabelled=X[:, :5])
    with pytest.raises(ValueError, match="not among"):
        model.set_params(warm_start=True).fit(X, y + 1)
    assert_array_equal(model.predict_proba(X), before)


def test_partial_fit_learns_classes_that_the_first_chunk_lacks():
    X, y = clustered_bits()
    model = RBMClassifier(8, random_state=0).partial_fit(X[y < 2], y[y < 2], classes=range(4))
    for _ in range(30):
        model.partial_fit(X, y)
    assert model.score(*clustered_bits(seed=1)) > 0.9


def test_a_discriminative_model_refuses_what_needs_a_model_of_the_rows():
    X, y = clustered_bits(100)
    model, holed = quick(RBMClassifier, objective="discriminative").fit(X, y), X.copy()
    holed[0, 0] = np.nan
    assert not hasattr(model, "score_samples")
    for call in (
        model.sample,
        lambda: model.impute(X),
        lambda: model.predict(holed),
        lambda: model.fit(holed, y),
        lambda: model.fit(X, y, X_unlabelled=X),
    ):
        with pytest.raises(ValueError, match="objective='hybrid'"):
            call()


@pytest.mark.parametrize("n_classes", [2, 4])
def test_predictions_are_those_of_the_fine_tuned_perceptron(n_classes, monkeypatch):
    X, y = clustered_bits()
    calls, partial_fit = [], MLPClassifier.partial_fit

    def recorded(mlp, inputs, *arguments, **keywords):
        calls.append((mlp, inputs))
        return partial_fit(mlp, inputs, *arguments, **keywords)

    monkeypatch.setattr(MLPClassifier, "partial_fit", recorded)
    model = quick(DeepBeliefClassifier, (8, 6), input_dropout=0).fit(X, y % n_classes)
    mlp, centred = calls[-1]
    assert_allclose(model.predict_proba(centred > 0), mlp.predict_proba(centred), atol=1e-5)


def test_a_slip_on_two_of_ten_held_out_labels_does_not_stop_training():
    truth, model = tiny_classifier("bernoulli")
    rows, batch = data_for(truth)
    objective = objective_of(Labelled, model, batch, "pcd", n_held_out=10)
    labels = np.resize(rows[:, -1].astype(int), 10)
    held_out = Batch(batch[:10, :-3].astype(np.float32), None, labels)
    objective.data.sample = held_out.values
    scores, stderr = objective.held_out_scores(held_out, np.zeros(10))
    best, slip, overfit = (
        _Check(scores - 0.7 * (np.arange(10) < n_worse), 0.0, stderr, 0, [])
        for n_worse in (0, 2, 8)
    )
    assert overfit.is_clearly_below(best)
    assert not slip.is_clearly_below(best)
