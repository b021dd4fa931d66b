"""One step of the optimiser, against the formula that it stands for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skbm._learn.config import Steps
from skbm._learn.optimizers import Group, Optimizer
from skbm._learn.state import OptimizerState
from skbm._ops import Noise


def optimizer_of(coupling, method="sgd", centres=None, masks=None, **steps):
    biases = {at: np.zeros(width, np.float32) for at, width in enumerate(coupling.shape)}
    centres = dict(enumerate(centres or map(np.zeros, coupling.shape)))
    group = Group(biases, {(0, 1): coupling}, centres, {0: 1.0, 1: 1.0}, masks or {})
    return Optimizer(group, method, Steps(1.0, **steps), OptimizerState(), Noise(0))


def batch():
    rng = np.random.default_rng(0)
    v, h = (rng.random((6, n)).astype(np.float32) for n in (4, 3))
    return v, h, np.repeat(np.float32([1 / 3, -1 / 3]), 3)


@pytest.mark.parametrize("masked", [False, True])
def test_a_centred_step_is_a_plain_step_in_shifted_coordinates(masked):
    (v, h, weights), rng = batch(), np.random.default_rng(1)
    mu, lam, W = rng.random(4), rng.random(3), np.zeros((4, 3), np.float32)
    masks = {(0, 1): rng.random((4, 3)) < 0.6} if masked else {}
    optimizer = optimizer_of(W, centres=[mu, lam], masks=masks)
    optimizer.step([v, h], weights, 0.5)
    change = 0.5 * ((v - mu).T * weights) @ (h - lam) * masks.get((0, 1), 1)
    assert_allclose(W, change, atol=1e-6)
    assert_allclose(optimizer.group.biases[0], 0.5 * weights @ v - change @ lam, atol=1e-6)
    assert_allclose(optimizer.group.biases[1], 0.5 * weights @ h - mu @ change, atol=1e-6)


def test_whitening_damps_the_direction_of_large_variance_alone():
    rng = np.random.default_rng(0)
    W = np.zeros((2, 1), np.float32)
    optimizer = optimizer_of(W, "whitened")
    for _ in range(20):
        optimizer.observe(
            [np.float32(rng.normal(size=(500, len(s))) * s) for s in ([3, 0.02], [0.02])]
        )
    optimizer.step([np.ones((1, 2), np.float32), np.ones((1, 1), np.float32)], np.float32([1]), 1)
    assert W[0, 0] < 0.15
    assert W[1, 0] > 0.85


def test_adam_starts_with_steps_of_one_size():
    (v, h, weights), W = batch(), np.zeros((4, 3), np.float32)
    optimizer_of(W, "adam", momentum=0.9).step([v, h], weights, 0.1)
    assert_allclose(W, 0.1 * np.sign((v.T * weights) @ h), rtol=0.02)


@pytest.mark.parametrize(
    ("l2", "l1", "expected"),
    [(0.2, 0, [1.8, -0.9, 0.018]), (0, 0.2, [1.9, -0.9, 0]), (0.2, 0.2, [1.7, -0.8, 0])],
)
def test_penalties_shrink_couplings_and_stop_at_zero(l2, l1, expected):
    W = np.float32([[2, -1, 0.02]])
    optimizer_of(W).penalise(l2, l1, 0.5)
    assert_allclose(W[0], expected, atol=1e-6)


def test_lateral_couplings_stay_symmetric_under_an_uneven_gradient():
    J = np.zeros((4, 4), np.float32)
    masks = {(0, 0): 1 - np.eye(4, dtype=np.float32)}
    group = Group({0: np.zeros(4, np.float32)}, {(0, 0): J}, {0: np.zeros(4)}, {0: 1.0}, masks)
    optimizer = Optimizer(group, "whitened", Steps(1.0), OptimizerState(), Noise(0))
    J += optimizer._direction((0, 0), np.triu(np.ones((4, 4), np.float32)))
    assert_allclose(J, 0.25 * masks[0, 0])


def test_a_step_beyond_the_trusted_size_is_cut_to_it():
    v, h, weights = batch()
    steps = [np.zeros((4, 3), np.float32) for _ in range(3)]
    for W, rate in zip(steps, (1, 1e3, 1e4), strict=True):
        optimizer_of(W, trust=3).step([v, h], weights, rate)
    assert_allclose(steps[0], (v.T * weights) @ h, atol=1e-6)
    assert_allclose(steps[1], steps[2], rtol=1e-4)
