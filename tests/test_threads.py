"""Tasks share out BLAS's threads, and give them back."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, Event, get_ident

import joblib
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from skbm._ops.workers import Workers


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def four_threads():
    with threadpool_limits(4, "blas"):
        if blas_threads() != {4}:
            pytest.skip("This BLAS cannot be given four threads.")
        yield


def test_overlapping_runs_give_the_threads_back():
    first_began, second_began = Event(), Event()

    def first_task():
        first_began.set()
        assert second_began.wait(30)

    def second_task():
        second_began.set()
        first.result(30)
        return blas_threads()

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(Workers().run, [first_task] * 2)
        assert first_began.wait(30)
        assert Workers().run([second_task] * 2) == [{4}, {4}]
    assert blas_threads() == {4}


def test_threads_are_shared_out_again_after_a_failure():
    with pytest.raises(ZeroDivisionError):
        Workers().run([lambda: 1 / 0] * 2)
    assert blas_threads() == {4}
    assert Workers().run([blas_threads] * 2) == [{2}, {2}]


def test_a_nested_run_stays_within_its_share():
    def outer():
        return set(Workers(None).run([get_ident] * 4)) == {get_ident()}

    assert Workers(None).run([outer] * 2) == [True, True]


def test_joblib_can_lower_the_number_of_jobs():
    with joblib.parallel_config(n_jobs=1):
        assert set(Workers(None).run([get_ident] * 8)) == {get_ident()}
        assert get_ident() not in Workers(2).run([get_ident] * 8)


def test_by_default_there_is_a_job_for_each_thread():
    assert sorted(Workers(None).run([Barrier(4, timeout=30).wait] * 4)) == [0, 1, 2, 3]
