"""Patch features against loops, and on images whose class is a local shape."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skbm import PatchFeatures, RestrictedBoltzmannMachine, SigmoidBeliefNetwork


def patches(kind=RestrictedBoltzmannMachine, n_units=24, **params):
    return PatchFeatures(kind(n_units, n_iter=2), random_state=0, **params)


def strokes(n_images, channels):
    """A short stroke, across or down, anywhere in a noisy 12 by 14 image."""
    rng = np.random.default_rng(0)
    images, labels = (
        rng.normal(0, 0.03, (n_images, 12, 14, channels)),
        rng.integers(2, size=n_images),
    )
    for image, label in zip(images, labels, strict=True):
        top, left = rng.integers(9, size=2)
        image[top : top + 1 + 2 * label, left : left + 3 - 2 * label, rng.integers(channels)] += 1
    return images.reshape(n_images, -1), labels


def test_features_are_pooled_filter_responses():
    X = strokes(20, 3)[0]
    model = patches(image_shape=(12, 14, 3), patch_size=4, grid_size=2).fit(X)
    fields = np.empty((20, 9, 11, 24))
    for image, top, left in np.ndindex(20, 9, 11):
        patch = X[image].reshape(12, 14, 3)[top : top + 4, left : left + 4]
        patch = (patch - patch.mean()) / np.sqrt(patch.var() + 0.3 * X.var())
        fields[image, top, left] = (model.filters_ * patch).sum(axis=(1, 2, 3))
    regions = [
        (down, across) for down in (slice(6), slice(3, 9)) for across in (slice(7), slice(4, 11))
    ]
    responses = np.stack([fields[:, down, across].max(axis=(1, 2)) for down, across in regions], 1)
    responses = (responses - model._thresholds).clip(0).reshape(20, -1)
    expected = (responses - responses.mean(axis=0)) * np.sqrt(100 / responses.var(axis=0).sum())
    assert_allclose(model.transform(X), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "channels"), [(RestrictedBoltzmannMachine, 1), (SigmoidBeliefNetwork, 3)]
)
def test_a_shape_is_found_wherever_it_lies(kind, channels):
    X, y = strokes(500, channels)
    # Each colour and direction needs filters of its own.
    pipeline = make_pipeline(
        patches(kind, 24 * channels, image_shape=(12, 14, channels), grid_size=2),
        LogisticRegression(),
    )
    assert pipeline.fit(X[:250], y[:250]).score(X[250:], y[250:]) > 0.95


def test_a_second_layer_takes_the_first_ones_output():
    X, y = strokes(400, 1)
    layers = (
        patches(image_shape=(12, 14)),
        patches(image_shape=(5, 5, 24), patch_size=2, grid_size=1),
    )
    pipeline = make_pipeline(*layers, LogisticRegression()).fit(X[:200], y[:200])
    assert layers[0].output_shape_ == (5, 5, 24)
    assert pipeline.score(X[200:], y[200:]) > 0.85


def test_scale_dtype_order_and_sparsity_do_not_matter():
    X = (strokes(60, 1)[0].clip(0, 1) * 255).astype(np.uint8)
    expected = patches(image_shape=(12, -1)).fit_transform(X)
    for train, rows in ((X / 255,) * 2, (X[::-1], X), (sparse.csr_array(X),) * 2):
        assert_allclose(
            patches(image_shape=(12, 14)).fit(train).transform(rows), expected, atol=1e-3
        )


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"image_shape": (12, 12)}, "does not fit rows of 168"),
        ({"patch_size": 15}, "the images are"),
    ],
)
def test_a_wrong_shape_is_refused_and_changes_nothing(params, message):
    X = strokes(10, 1)[0]
    model = patches(image_shape=(12, 14))
    before = model.fit_transform(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**params).fit(X)
    assert_allclose(model.transform(X), before)
