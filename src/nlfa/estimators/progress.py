"""Progress on standard error."""

import sys
import time


class Progress:
    """On a terminal, one line that is rewritten; elsewhere, a new line every few seconds."""

    def __init__(self, shown: bool | int, patience: float = 0.0) -> None:
        """Work that ends within `patience` seconds shows nothing."""
        self._shown, self._due, self._width = bool(shown), time.monotonic() + patience, 0

    def __call__(self, text: str) -> None:
        if not self._shown or time.monotonic() < self._due:
            return
        terminal = sys.stderr.isatty()
        self._due = time.monotonic() + (0.1 if terminal else 3)
        if terminal:
            self._width = max(self._width, len(text))
        print(text.ljust(self._width), end="\r" if terminal else "\n", file=sys.stderr, flush=True)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._width:
            print(" " * self._width, end="\r", file=sys.stderr, flush=True)
