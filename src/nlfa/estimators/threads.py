"""Gives an estimator's work the threads that `n_jobs` allows, and keeps BLAS from adding its own."""

import functools
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from joblib import effective_n_jobs, parallel_config
from threadpoolctl import ThreadpoolController

from nlfa.estimators import inputs
from nlfa.model.engine import Engine

_controller = functools.cache(ThreadpoolController)  # finding the libraries takes milliseconds


class _SerialBlas:
    """Holds a process-wide BLAS to one thread, from the first of overlapping calls to the last.

    Only the thread that set such a limit can lift it, and the first caller need not be the last to leave.
    So a thread of our own sets and lifts it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                limited = threading.Event()
                self._unused = threading.Event()
                self._holder = threading.Thread(target=_hold_limit, args=(limited, self._unused), daemon=True)
                try:
                    self._holder.start()
                    limited.wait()
                except KeyboardInterrupt:
                    self._unused.set()
                    raise
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._unused.set()
                self._holder.join()


def _hold_limit(limited: threading.Event, unused: threading.Event) -> None:
    try:
        with _controller().select(user_api="blas").limit(limits=1):
            limited.set()
            unused.wait()
    finally:
        limited.set()  # the caller must not wait for ever if the limit could not be set


_serial_blas = _SerialBlas()


def thread_count(n_jobs: int | None) -> int:
    """`n_jobs` as in scikit-learn: None is one thread unless joblib is configured, and -1 is all cores."""
    inputs.require_jobs(n_jobs)
    with parallel_config(backend="threading"):  # a cluster's backend would count its workers instead
        return effective_n_jobs(n_jobs)


@contextmanager
def working(n_jobs: int | None) -> Iterator[Engine]:
    """An engine with the threads that `n_jobs` allows."""
    count = thread_count(n_jobs)
    pool = ThreadPoolExecutor(count - 1) if count > 1 else None
    try:
        # The second limit reaches libraries that keep one for each thread, and a BLAS that the caller holds.
        with _serial_blas, _controller().limit(limits=1):
            yield Engine(pool, count - 1)
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)
