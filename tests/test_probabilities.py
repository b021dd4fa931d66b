"""Scores, posteriors and bounds against brute force."""

import numpy as np
import pytest
import reference
from helpers import DIRECTED, UNDIRECTED, estimator_of, tiny
from numpy.testing import assert_allclose
from scipy.special import expit

pytestmark = pytest.mark.parametrize("column_set", reference.COLUMN_SETS)
every_layout = pytest.mark.parametrize("layout", UNDIRECTED + DIRECTED)


def some_rows(truth, n_rows=12, hidden_share=0.0):
    rng = np.random.default_rng(1)
    rows = truth.draw(n_rows, rng)
    return np.where(rng.random(rows.shape) < hidden_share, np.nan, rows)


def needs_sampling(layout, column_set):
    """A Gaussian hole with children has no finite set of states to list."""
    return layout in DIRECTED[2:] and column_set in ("gaussian", "mixed")


@every_layout
def test_probabilities_match_and_sum_to_one(layout, column_set):
    truth, model = tiny(layout, column_set)
    rows = reference.all_rows(truth.columns)
    scores = model.score_samples(rows)
    assert_allclose(scores, truth.log_prob(rows), atol=1e-5)
    assert np.exp(scores).sum() * truth.volume() == pytest.approx(1, abs=1e-5)


@every_layout
def test_missing_cells_are_marginalised(layout, column_set):
    truth, model = tiny(layout, column_set)
    rows = some_rows(truth, hidden_share=0.4)
    rows[0] = np.nan
    expected = [truth.log_marginal(row) for row in rows]
    tolerance = 0.03 if needs_sampling(layout, column_set) else 1e-5
    assert_allclose(model.score_samples(rows, n_draws=20000), expected, atol=tolerance)


@every_layout
@pytest.mark.parametrize("hidden_share", [0, 0.4])
def test_sampled_scores_approach_the_truth(layout, column_set, hidden_share, as_if_large):
    truth, model = tiny(layout, column_set)
    rows = some_rows(truth, 6, hidden_share)
    expected = [truth.log_marginal(row) for row in rows]
    assert_allclose(model.score_samples(rows, n_draws=4000), expected, atol=0.05)
    alone = [model.score_samples(row[None])[0] for row in rows]
    assert_allclose(model.score_samples(rows), alone, atol=1e-7)


@every_layout
def test_imputation_is_the_posterior_best_guess(layout, column_set):
    truth, model = tiny(layout, column_set)
    rows = some_rows(truth, hidden_share=0.4)
    slack = 0.2 if needs_sampling(layout, column_set) else 1e-5
    for row, filled in zip(rows, model.impute(rows), strict=True):
        options, mass = truth.completions(row)
        mass /= mass.sum()
        for cells, guess, column in zip(options.T, filled, truth.columns, strict=True):
            if column == "gaussian":
                assert guess == pytest.approx(mass @ cells, abs=slack)
            else:
                best = max(mass[cells == value].sum() for value in cells)
                assert mass[cells == guess].sum() >= best - slack


def test_restricted_features_are_posterior_means(column_set):
    truth, model = tiny("rbm", column_set)
    rows = np.vstack([some_rows(truth), some_rows(truth, hidden_share=0.4)])
    for row, features in zip(rows, model.transform(rows), strict=True):
        options, mass = truth.completions(row)
        expected = mass @ truth.posterior(options) @ reference.all_bits(3) / mass.sum()
        assert_allclose(features, expected, atol=1e-6)


def test_inverse_transform_gives_expected_visible_values(column_set):
    truth, model = tiny("rbm", column_set)
    rows = reference.all_rows(truth.columns)
    joint = np.exp(truth.log_joint(rows))
    expected = joint.T @ rows / joint.sum(axis=0)[:, None]
    numeric = [not isinstance(column, int) for column in truth.columns]
    result = model.inverse_transform(reference.all_bits(3))
    assert_allclose(result[:, numeric], expected[:, numeric], atol=1e-6)
    assert np.isin(result[:, np.logical_not(numeric)], [0, 1, 2]).all()


@pytest.mark.parametrize("layout", UNDIRECTED)
def test_log_partition_free_energy_and_pseudo_likelihood(layout, column_set):
    truth, model = tiny(layout, column_set)
    assert model.log_partition() == (pytest.approx(truth.log_z()), 0, True)
    rows = some_rows(truth)
    assert_allclose(model.free_energy(rows), -truth.log_prob(rows) - truth.log_z(), atol=1e-6)
    assert_allclose(
        model.pseudo_likelihood(rows), reference.pseudo_likelihood(truth, rows), atol=1e-5
    )


@pytest.mark.usefixtures("as_if_large")
def test_the_sampled_pseudo_likelihood_comes_close(column_set):
    truth, model = tiny("bm", column_set)
    rows = some_rows(truth)
    errors = model.pseudo_likelihood(rows) - reference.pseudo_likelihood(truth, rows)
    assert abs(errors).mean() < 0.1


@pytest.mark.parametrize("layout", UNDIRECTED)
@pytest.mark.parametrize("method", ["ais", "reverse-ais"])
def test_annealing_finds_log_z(layout, column_set, method):
    truth, model = tiny(layout, column_set)
    estimate = model.log_partition(method=method)
    assert not estimate.exact
    assert abs(estimate.value - truth.log_z()) < min(0.06, 4 * estimate.stderr + 1e-3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("directed", [False, True])
def test_mean_field_never_lowers_its_bound(column_set, directed, seed):
    columns = reference.COLUMN_SETS[column_set]
    if directed:
        truth = reference.BeliefNet.random(columns, [4, 2], seed=seed, size=1.5)
        model = estimator_of(truth, output_layers="all")
    else:
        # Couplings this strong make an all-at-once update oscillate.
        truth = reference.Machine.random(columns, 6, True, seed, size=1)
        truth.J *= 5
        model = estimator_of(truth)
    rows = some_rows(truth)
    bounds = np.array(
        [
            truth.bound(rows, model.set_params(n_mean_field_iter=n_iter).transform(rows))
            for n_iter in range(1, 8)
        ]
    )
    assert (bounds[0] > truth.bound(rows, np.full((len(rows), 6), 0.5))).all()
    assert np.diff(bounds, axis=0).min() > -1e-9
    assert (bounds[-1] <= truth.log_prob(rows) + 1e-9).all()


def test_mean_field_runs_until_every_row_has_settled(column_set):
    truth = reference.Machine.random(reference.COLUMN_SETS[column_set], 6, True, 0, size=1)
    truth.J *= 3
    model, rows = estimator_of(truth, n_mean_field_iter=500), some_rows(truth)
    means = model.transform(rows)
    assert_allclose(
        means,
        expit(reference.to_units(rows, truth.columns) @ truth.W + truth.b + means @ truth.J),
        atol=2e-4,
    )


def test_sampled_mean_field_nears_the_exact_one(column_set, request):
    truth = reference.BeliefNet.random(reference.COLUMN_SETS[column_set], [4, 2], size=1.2)
    blind = [np.zeros_like(coef) for coef in truth.coefs]
    model = estimator_of(truth, recognition_coefs=blind, output_layers="all", n_mean_field_iter=8)
    rows = some_rows(truth)
    exact = truth.bound(rows, model.transform(rows))
    request.getfixturevalue("as_if_large")
    assert_allclose(truth.bound(rows, model.transform(rows)), exact, atol=0.1)
    assert_allclose(model.description_length(rows), -exact, atol=0.4)


@pytest.mark.parametrize("layout", DIRECTED[:3])
@pytest.mark.parametrize("n_iter", [0, 3])
def test_description_length_less_divergence_is_the_surprise(layout, column_set, n_iter):
    truth, model = tiny(layout, column_set, output_layers="all", n_mean_field_iter=n_iter)
    rows = some_rows(truth)
    q = truth.factorial(model.transform(rows))
    divergence = (q * np.log(q / truth.posterior(rows))).sum(axis=1)
    assert_allclose(model.description_length(rows) - divergence, -truth.log_prob(rows), atol=1e-7)
    entropy = model.description_length(rows, return_parts=True).entropy
    assert_allclose(entropy, -(q * np.log(q)).sum(axis=1), atol=1e-7)
