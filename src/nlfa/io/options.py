"""What a user can say about a file, and how a text file was written. Imports nothing heavy."""

from collections.abc import Iterable
from dataclasses import dataclass

from nlfa import messages

MOST_LISTED = 5  # a message about a file may hold several lists


class TableError(ValueError):
    """A table cannot be read or written. The message is meant for the user."""


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What the command line's options say. What is left as None is worked out from the file."""

    separator: str | None = None  # one character, "tab" or "space"
    decimal: str | None = None  # "." or ","
    header_line: int | None = None  # counted from 1; 0 says that there is no header
    sheet: str | None = None  # a name, or a position counted from 1
    encoding: str | None = None  # UTF-8 if None
    missing: tuple[str, ...] = ()  # further markers of a missing value, each VALUE or COLUMN=VALUE
    numeric: tuple[str, ...] = ()  # columns that are measurements, whatever they look like
    scales: tuple[tuple[str, ...], ...] = ()  # the steps of ratings, each from low to high
    used: tuple[str, ...] = ()  # columns that are measurements or else categories, never IDs or free text
    ordered: tuple[str, ...] = ()  # columns with value labels that are read as their codes
    categories: tuple[str, ...] = ()  # and those that are read as their labels

    def __post_init__(self) -> None:
        if self.separator is not None:
            separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(self.separator, self.separator)
            if len(separator) != 1 or separator in '"\r\n':
                raise TableError(f"--separator takes one character, 'tab' or 'space', not {separator!r}.")
            object.__setattr__(self, "separator", separator)
        for scale in self.scales:
            if len(set(map(str.casefold, scale))) < max(len(scale), 2):
                raise TableError("--scale takes two or more different words, with commas between them.")
        if self.decimal not in (None, ".", ","):
            raise TableError(f"--decimal takes '.' or ',', not {self.decimal!r}.")
        if self.header_line is not None and self.header_line < 0:
            raise TableError("--header-line takes a line number, or 0 for a file without a header.")


@dataclass(frozen=True)
class Dialect:
    """How a text file is written."""

    separator: str = ","
    decimal: str = "."
    newline: str = "\n"
    encoding: str = "utf-8"
    byte_order_mark: bool = False
    names: tuple[str, ...] = ()  # those that stand in its header


def shown(text: object) -> str:
    """A user's text as it appears in a message: quoted, short, with control characters escaped."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(items: Iterable[object], total: int | None = None) -> str:
    """The first few of `total` items, for a message."""
    return messages.listed(list(map(str, items)), total, MOST_LISTED)


def quoted(texts: Iterable[object]) -> str:
    """The same for a user's texts, each as it is `shown`."""
    return listed(map(shown, texts))
