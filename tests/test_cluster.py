"""Dask, against worker processes that the tests start on loopback."""

import joblib
import numpy as np
import pytest
from helpers import DEEP, ESTIMATORS, clustered_bits, independent_score, quick
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

from skbm import BoltzmannMachine, RestrictedBoltzmannMachine
from skbm._inference import partition
from skbm._learn.distributed import AveragingTrainer

distributed = pytest.importorskip("distributed")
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
    assert model.visible_units_[2] == "gaussian"
    X[1234, 2] = np.inf
    with pytest.raises(ValueError, match="Column 2 contains infinity"):
        model.fit(da.from_array(X, chunks=500))


def test_weights_and_a_model_with_no_hidden_units(client):
    weights = np.where(SORTED[:, 0], 3.0, 1.0) * (np.arange(4000) >= 500)
    model = BoltzmannMachine(0, n_iter=15, random_state=0)
    model.fit(da.from_array(SORTED, chunks=500), sample_weight=weights)
    means = np.average(SORTED, axis=0, weights=weights)
    assert_allclose(model.sample(5000).mean(axis=0), means, atol=0.05)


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
