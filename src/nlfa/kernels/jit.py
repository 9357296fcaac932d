"""How the kernels are compiled and cached."""

import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event

# Kernels never allocate, so reference counting is off: threads would fight over the weights' counts.
_OPTIONS = {"error_model": "numpy", "nogil": True, "_nrt": False, "no_cfunc_wrapper": True}


def inner(function: Callable[..., Any]) -> Any:
    """Compiles a function that only other kernels call."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Like `inner`, for a short function inside a hot loop."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


@functools.cache
def _announce(cached: bool) -> None:
    then = "later runs start at once" if cached else "set NUMBA_CACHE_DIR to a writable folder to keep them"
    print(f"nlfa: compiling the kernels for this machine; {then}.", file=sys.stderr, flush=True)


@functools.cache
def _digest() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12]


class _Announcer(event.Listener):
    def __init__(self, cached: bool) -> None:
        self.cached = cached

    def on_start(self, _: event.Event) -> None:
        _announce(self.cached)

    def on_end(self, _: event.Event) -> None:
        pass


def entry(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles a function that Python calls, and caches it on disk where some folder is writable."""
    function.__qualname__ += "_" + _digest()  # names the cache; Numba itself watches only the one file
    try:
        kernel, cached = numba.njit(cache=True, **_OPTIONS)(function), True
    except RuntimeError:
        kernel, cached = numba.njit(**_OPTIONS)(function), False

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        if kernel.overloads:
            return kernel(*arguments)
        with event.install_listener("numba:compile", _Announcer(cached)):
            return kernel(*arguments)

    return call
