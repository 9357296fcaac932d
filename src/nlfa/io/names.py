"""Column names: those that a file may have, and how the ones that a model knows are matched to them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from unicodedata import normalize

from nlfa.io.options import TableError, quoted, shown


def name_key(name: str) -> str:
    """A name without letter case, spacing, or the apostrophe that guards it in a spreadsheet."""
    return " ".join(normalize("NFC", name).casefold().split()).removeprefix("'")


def repeated(names: Sequence[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def unique_names(names: list[str]) -> list[str]:
    """Name the unnamed columns by their position, and refuse a name that stands twice."""
    names = [name or f"column_{j}" for j, name in enumerate(names, 1)]
    if twice := repeated(names):
        raise TableError(
            f"more than one column is named {quoted(twice)}. Columns are told apart by name: rename "
            "them, or give --header-line if the names are on another line."
        )
    return names


def match_names(wanted: Sequence[str], present: Sequence[str]) -> list[str]:
    """The name in `present` for each name in `wanted`. An exact match comes first."""
    exact = set(wanted) & set(present)
    alike = defaultdict(list)
    for name in present:
        if name not in exact:
            alike[name_key(name)].append(name)
    found, absent = [], []
    for name in wanted:
        candidates = [name] if name in exact else alike.pop(name_key(name), [])
        if len(candidates) > 1:
            raise TableError(
                f"column {shown(name)} could be any of {quoted(candidates)}. Rename one of them."
            )
        found += candidates
        absent += [] if candidates else [name]
    if absent:
        raise TableError(f"there is no column named {quoted(absent)}. The columns are {quoted(present)}.")
    return found


def match_each(wanted: Sequence[str], present: Sequence[str]) -> list[str]:
    """The same for names that a user typed, who may name a column twice."""
    return [match_names([name], present)[0] for name in wanted]
