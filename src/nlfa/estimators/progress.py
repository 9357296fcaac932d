"""Progress on standard error."""

import sys
import threading
import time
from typing import Any, Self

SECONDS_BETWEEN_LINES = 3


class Progress:
    """On a terminal, a bar that vanishes at the end; elsewhere, a new line every few seconds."""

    def __init__(self, shown: bool | int, patience: float = 0.0) -> None:
        """Work that ends within `patience` seconds shows nothing."""
        self._due = time.monotonic() + patience if shown else float("inf")
        self._bar: Any = None
        self._lock = threading.Lock()

    def __call__(self, text: str, share: float | None = None) -> None:
        """`share` is how much of the work is done, if that is known."""
        if time.monotonic() < self._due:
            return
        if not sys.stderr.isatty():
            self._due = time.monotonic() + SECONDS_BETWEEN_LINES
            print(text if share is None else f"{text}: {share:.0%}", file=sys.stderr, flush=True)
            return
        with self._lock:
            if self._bar is None:
                from rich import console, progress

                self._bar = progress.Progress(
                    console=console.Console(stderr=True), transient=True, redirect_stdout=False
                )
                self._task = self._bar.add_task(text, total=None)
                self._bar.start()
        self._bar.update(self._task, description=text, completed=share, total=None if share is None else 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
