"""Dask, against worker processes that the tests start on loopback."""

from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from helpers import DEEP, ESTIMATORS, clustered_bits, independent_score, quick
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from skbm import BoltzmannMachine, RestrictedBoltzmannMachine
from skbm._data.dask import cluster_rows
from skbm._data.frames import read_table
from skbm._data.rows import weighted_rows
from skbm._inference import partition
from skbm._learn.distributed import AveragingTrainer

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

TRAIN, LABELS = clustered_bits(4000)
TEST = clustered_bits(seed=1)[0]
#: Each block holds one or two of the four clusters.
SORTED = TRAIN[LABELS.argsort()].astype(np.uint8)


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_grid_search(client):
    search = GridSearchCV(quick(RestrictedBoltzmannMachine), {"n_iter": [1, 40]}, cv=2)
    expected = search.fit(TEST).cv_results_["mean_test_score"]
    with joblib.parallel_config(backend="dask"):
        assert_allclose(search.fit(TEST).cv_results_["mean_test_score"], expected)


@pytest.mark.usefixtures("as_if_large")
def test_annealing_sampling_and_blocks_of_rows_match_one_process(client, monkeypatch):
    monkeypatch.setattr(partition, "_LEAST_TASK_SWEEP", 1)
    model, many = quick(RestrictedBoltzmannMachine).fit(TEST), np.tile(TEST, (200, 1))

    def results():
        model._cache.clear()
        return (
            model.log_partition(n_steps=50),
            model.sample(50, n_burn_in=20),
            model.transform(many),
        )

    expected = results()
    with joblib.parallel_config(backend="dask"), distributed.get_task_stream() as stream:
        found = results()
    assert len(stream.data) >= 2
    for pair in zip(found, expected, strict=True):
        assert_array_equal(*pair)


@pytest.mark.parametrize("kind", [*ESTIMATORS, *DEEP])
def test_a_fit_on_sorted_blocks_matches_one_process(client, kind):
    model = kind((8, 4) if kind in DEEP else 8, n_iter=20, random_state=0)
    alone = model.fit(SORTED).score(TEST)
    with distributed.get_task_stream() as stream:
        model.fit(da.from_array(SORTED, chunks=(700, 5)))
    assert model.score(TEST) > max(alone - 0.2, independent_score(TRAIN, TEST) + 1)
    assert len({task["worker"] for task in stream.data if "replica" in str(task["key"])}) == 2
    assert np.isfinite([record["validation_score"] for record in model.history_]).any()


def test_every_block_counts_toward_the_column_types_and_the_checks(client):
    X = np.tile(SORTED, 70).astype(float)
    X[1234, 2] = 5
    model = quick(RestrictedBoltzmannMachine, n_iter=1).fit(da.from_array(X, chunks=500))
    assert model.visible_units_[2] == "ordered"
    X[1234, 2] = np.inf
    with pytest.raises(ValueError, match="Column 2 contains infinity"):
        model.fit(da.from_array(X, chunks=500))


def test_weights_and_a_model_with_no_hidden_units(client):
    weights = np.where(SORTED[:, 0], 3.0, 1.0) * (np.arange(4000) >= 500)
    model = BoltzmannMachine(0, n_iter=15, random_state=0)
    model.fit(da.from_array(SORTED, chunks=500), sample_weight=weights)
    means = np.average(SORTED, axis=0, weights=weights)
    assert_allclose(model.sample(5000).mean(axis=0), means, atol=0.05)


def test_a_grid_search_whose_fits_take_every_worker_thread_ends(client):
    def best():
        search = GridSearchCV(quick(RestrictedBoltzmannMachine), {"n_iter": [1, 20]}, cv=2)
        with joblib.parallel_config(backend="dask"):
            return search.fit(da.from_array(TEST, chunks=100)).best_params_

    # In a thread, so that a deadlock fails the test and does not hang it.
    assert ThreadPoolExecutor(1).submit(best).result(timeout=120) == {"n_iter": 20}


@pytest.mark.parametrize("scheduler", ["distributed", "synchronous"])
def test_masked_cells_are_missing(client, scheduler):
    holes = np.random.default_rng(0).random(TEST.shape) < 0.1
    masked = np.ma.masked_array(np.where(holes, 99, TEST), holes)
    X, model = da.from_array(masked, chunks=70), quick(RestrictedBoltzmannMachine, n_iter=2)
    with dask.config.set(scheduler=scheduler):
        assert set(model.fit(X).visible_units_) == set(clone(model).fit(TEST).visible_units_)
        for method in (model.transform, model.impute, model.score):
            assert_array_equal(method(X), method(masked))


def test_rows_and_weights_of_unknown_length(client):
    weights = np.arange(len(TEST)) % 3 + 0.5
    # This leaves the first block empty.
    kept = (TEST[:, 0] > 0) & (np.arange(len(TEST)) >= 70)
    X, lazy_weights = (da.from_array(a, 70)[da.from_array(kept, 70)] for a in (TEST, weights))
    model = quick(RestrictedBoltzmannMachine, n_iter=2)
    expected = model.fit(X, sample_weight=weights[kept]).components_
    assert_array_equal(model.fit(X, sample_weight=lazy_weights).components_, expected)
    assert model.score(X, None, lazy_weights) == model.score(TEST[kept], None, weights[kept])


@pytest.mark.parametrize(
    "weights",
    [None, 3, 0.5, [2, 5] * 50, np.arange(100) >= 60, np.arange(100) / 7, np.full(100, 10**7)],
    ids=["none", "whole", "fraction", "counts", "zero blocks", "relative", "huge"],
)
def test_weights_give_the_epoch_that_they_give_in_memory(client, weights):
    rows = cluster_rows(client, da.from_array(TEST[:100], chunks=30), weights)
    assert rows.epoch_size == weighted_rows(read_table(TEST[:100]), weights).epoch_size


@pytest.mark.parametrize(
    "weights", [np.zeros(100), np.arange(100) - 1, np.full(100, np.nan), np.ones(99)]
)
def test_bad_weights_are_refused(client, weights):
    with pytest.raises(ValueError, match="sample_weight"):
        cluster_rows(client, da.from_array(TEST[:100], chunks=30), da.from_array(weights, 40))


@pytest.mark.parametrize("heavy", ["one row", "alternate blocks"])
def test_weight_counts_wherever_it_lies(client, heavy):
    numbers = np.arange(1280)
    is_heavy = numbers == 5 if heavy == "one row" else numbers // 40 % 2 == 0
    X = np.c_[is_heavy, TRAIN[:1280, :3]]
    weights = np.where(is_heavy, 0.8 / is_heavy.sum(), 0.2 / (~is_heavy).sum())
    model = BoltzmannMachine(0, n_iter=30, early_stopping=False, random_state=0)
    model.fit(da.from_array(X, chunks=40), sample_weight=weights)
    assert model.sample(5000)[:, 0].mean() == pytest.approx(0.8, abs=0.05)


def test_sparse_blocks_and_text_mean_what_they_do_in_memory(client):
    model = quick(RestrictedBoltzmannMachine, n_iter=2)
    dense = da.from_array(TEST, chunks=70)
    X = dense.map_blocks(sparse.csr_matrix)
    assert_allclose(model.fit(X).transform(X), model.fit(dense).transform(TEST))
    text = np.where(TEST, "yes", "no")
    assert_array_equal(model.fit(da.from_array(text, 70)).components_, model.fit(text).components_)


def test_losing_a_worker_changes_nothing(client, monkeypatch):
    X, model = da.from_array(SORTED, chunks=700), quick(RestrictedBoltzmannMachine, n_iter=5)
    expected = model.fit(X).components_
    rounds, run_round = [], AveragingTrainer.run_round

    def with_a_loss(*arguments):
        rounds.append(1)
        if len(rounds) == 4:
            client.sync(next(iter(client.cluster.workers.values())).kill)
        run_round(*arguments)

    monkeypatch.setattr(AveragingTrainer, "run_round", with_a_loss)
    before = set(client.nthreads())
    assert_allclose(model.fit(X).components_, expected)
    assert before - set(client.nthreads())
