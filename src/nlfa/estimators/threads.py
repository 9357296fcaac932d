"""Gives an estimator's work the threads that `n_jobs` allows, and keeps BLAS from adding its own."""

import functools
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from joblib import effective_n_jobs
from threadpoolctl import ThreadpoolController

from nlfa.estimators import inputs
from nlfa.model.engine import Engine

_controller = functools.cache(ThreadpoolController)  # finding the libraries takes milliseconds


class _SerialBlas:
    """The limit is process-wide, so overlapping fits share it and the last to leave restores it."""

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._limit.enter_context(_controller().select(user_api="blas").limit(limits=1))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.close()


_serial_blas = _SerialBlas()


@contextmanager
def working(n_jobs: int | None) -> Iterator[Engine]:
    """`n_jobs` as in scikit-learn: None is one thread unless joblib is configured, and -1 is all cores."""
    inputs.require_jobs(n_jobs)
    count = effective_n_jobs(n_jobs)
    pool = ThreadPoolExecutor(count - 1) if count > 1 else None
    try:
        with _serial_blas, _controller().select(user_api="openmp").limit(limits=1):
            yield Engine(pool, count - 1)
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)
