"""What the commands print: results on standard output; warnings and errors on standard error."""

import math
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

from nlfa.messages import AbnormalRowWarning, StampError, WildCellWarning, listed

# What could move the cursor, start an escape sequence or reverse the text around it.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_CELL_WIDTH = 40  # characters of a name that a printed table shows
_PROGRESS_SECONDS = 5


class CommandError(ValueError):
    """A command cannot do what was asked. The message is meant for the user."""


class Console:
    def __init__(self) -> None:
        self.warnings: list[str] = []
        self._where: Callable[[int], str] | None = None
        self._due = time.monotonic() + _PROGRESS_SECONDS

    def say(self, *lines: str) -> None:
        for line in lines:
            _print(line, sys.stdout)

    def stream(self, lines: Iterable[str]) -> None:
        """Prints a text file. Only a terminal needs guarding from what is in it."""
        if sys.stdout.isatty():
            for line in lines:
                self.say(line.removesuffix("\n"))
        else:
            sys.stdout.writelines(lines)

    def warn(self, *messages: str) -> None:
        """Prints and keeps each message, unless it has been given before."""
        for message in messages:
            if message not in self.warnings:
                self.warnings.append(message)
                _print(f"warning: {message}", sys.stderr)

    def progress(self, text: str) -> None:
        """Prints a line now and then, and none in the first seconds."""
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _PROGRESS_SECONDS
            _print(text, sys.stderr)

    def fail(self, message: str) -> None:
        _print(f"nlfa: error: {message}", sys.stderr)

    @contextmanager
    def showing_warnings(self) -> Iterator[None]:
        """Turns Python's warnings into plain lines."""
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = lambda message, *_, **__: self._pass_on(message)
            yield

    @contextmanager
    def placing(self, where: Callable[[int], str]) -> Iterator[None]:
        """Gives an estimator's warnings and errors about rows, with `where` each stands in the file.

        Outside such a block the warnings are dropped: the same rows pass through the estimator several times.
        """
        self._where = where
        try:
            yield
        except StampError as error:
            raise CommandError(error.describe(where, "--time-format {!r}")) from error
        finally:
            self._where = None

    def _pass_on(self, warning: Warning | str) -> None:
        if not isinstance(warning, WildCellWarning | AbnormalRowWarning):
            self.warn(str(warning))
        elif self._where:
            self.warn(warning.describe(self._where))


def plain(text: str) -> str:
    """Text that a terminal shows and does not obey."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def _print(line: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    print(plain(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def some(names: Sequence[str], most: int = 30) -> str:
    """A list for a summary, which stays short however wide the table is."""
    return listed(names, most=most)


def figure(value: float, digits: int = 3) -> str:
    """A number to read, without an exponent where it is of everyday size."""
    if math.isnan(value):
        return "-"
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:.{digits}g}"


def aligned(header: Sequence[str], rows: Sequence[Sequence[str]], most: int | None = None) -> list[str]:
    """The lines of an indented table. They are never wrapped, and no cell is read as markup."""
    import rich.console  # here, so that `--help` does not wait for it
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
    table.add_column(max_width=_CELL_WIDTH, no_wrap=True)
    for row in (header, *rows[:most]):
        table.add_row(*(Text(plain(cell)) for cell in row))
    rendered = rich.console.Console(width=sys.maxsize).render_lines(table, pad=False)
    lines = ["".join(segment.text for segment in line).rstrip() for line in rendered]
    left = len(rows[most:]) if most is not None else 0
    return [*lines, f"  and {left:,} more"] if left else lines
