"""The threads that a call takes, and the limits that it leaves behind."""

from concurrent.futures import ThreadPoolExecutor

from joblib import cpu_count, parallel_config
from joblib.parallel import ThreadingBackend
from threadpoolctl import ThreadpoolController, threadpool_limits

from nlfa.estimators.threads import thread_count, working


def blas_threads():
    return {library["num_threads"] for library in ThreadpoolController().select(user_api="blas").info()}


def test_overlapping_calls_restore_blas_though_the_first_to_start_is_the_first_to_end():
    before = blas_threads()
    first = working(1)
    second = working(1)
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        during = other.submit(blas_threads).result()
        other.submit(second.__exit__, None, None, None).result()
        after = blas_threads()
    assert during == {1}
    assert after == before


def test_a_call_inside_the_users_own_limit_is_serial_and_restores_that_limit():
    with threadpool_limits(2):
        with working(1):
            assert blas_threads() == {1}
        assert blas_threads() == {2}


class Cluster(ThreadingBackend):
    def effective_n_jobs(self, n_jobs):
        return 1000


def test_threads_are_counted_on_this_machine_whatever_the_backend():
    with parallel_config(backend=Cluster()):
        assert thread_count(-1) == cpu_count()
        assert thread_count(3) == 3


def test_none_follows_joblibs_setting():
    assert thread_count(None) == 1
    with parallel_config(n_jobs=3):
        assert thread_count(None) == 3
