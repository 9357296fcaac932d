"""The `nlfa` command. Each command's module is imported once it is chosen, so `--help` is quick."""

import atexit
import gc
import importlib
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from nlfa.cli.arguments import parser
from nlfa.cli.console import Console

FAILED, INTERRUPTED, PIPE_CLOSED = 1, 130, 141  # the last two are what shells report for these signals
OBJECTS_PER_COLLECTION = 30_000


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit code. Whatever goes wrong becomes one line on standard error."""
    if argv is None:  # the process is ours, and its objects are mostly the libraries', which never die
        gc.set_threshold(OBJECTS_PER_COLLECTION)
        atexit.register(gc.freeze)
    console = Console()
    try:
        arguments = parser().parse_args(argv)
        with _ending_cleanly():
            module, function = arguments.run
            command = getattr(importlib.import_module(f"nlfa.cli.{module}"), function)
            with console.showing_warnings():
                code = command(arguments, console)
            sys.stdout.flush()
    except KeyboardInterrupt:
        console.fail("interrupted.")
        return INTERRUPTED
    except BrokenPipeError:  # the reader has had enough, as `head` does
        _discard_output()
        return PIPE_CLOSED
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        console.fail(_explained(error))
        try:
            sys.stdout.flush()
        except OSError:
            _discard_output()
        return FAILED
    return code or 0


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "there is not enough memory. A Parquet file is read in pieces, and needs the least."
    if isinstance(error, ValueError | OSError | ArithmeticError):
        return str(error)
    return f"a fault in nlfa ({type(error).__name__}: {error}). Set PYTHONDEVMODE=1 to see where."


def _discard_output() -> None:
    """Python would otherwise try once more to flush standard output at exit, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def _ending_cleanly() -> Iterator[None]:
    """Treats a request to terminate, or a closed terminal, like Ctrl-C, so that temporary files go."""
    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    heeded = [sign for sign in known if signal.getsignal(sign) != signal.SIG_IGN]  # nohup ignores SIGHUP
    previous = {sign: signal.signal(sign, signal.default_int_handler) for sign in heeded}
    try:
        yield
    finally:
        for sign, handler in previous.items():
            signal.signal(sign, handler)
