"""Match the column names that a model knows to those of a new file."""

from collections import defaultdict
from collections.abc import Sequence
from unicodedata import normalize

from nlfa.io.options import TableError, listed, shown


def name_key(name: str) -> str:
    """A name without letter case, spacing, or the apostrophe that guards it in a spreadsheet."""
    return " ".join(normalize("NFC", name).casefold().split()).removeprefix("'")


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
            names = listed([shown(candidate) for candidate in candidates])
            raise TableError(f"column {shown(name)} could be any of {names}. Rename one of them.")
        found += candidates
        absent += [] if candidates else [shown(name)]
    if absent:
        raise TableError(
            f"there is no column named {listed(absent)}. "
            f"The columns are {listed([shown(name) for name in present])}."
        )
    return found


def match_each(wanted: Sequence[str], present: Sequence[str]) -> list[str]:
    """The same for names that a user typed, who may name a column twice."""
    return [match_names([name], present)[0] for name in wanted]
