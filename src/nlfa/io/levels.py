"""Which spellings in a column of words are one level, and whether a word such as NA is a level at all."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import combinations
from unicodedata import category, normalize

from nlfa.io.cells import MISSING_WORDS
from nlfa.io.names import name_key
from nlfa.io.options import listed, quoted, shown
from nlfa.io.value_labels import is_non_answer
from nlfa.table.words import folded, is_graded, ranks

_SYMBOL_LENGTH = 2  # in text this short, letter case can be the meaning: the genotypes Aa and aa
_SLIP_SHARE = 0.1  # of the commonest spelling; a rarer one is a slip of the keyboard
_FEWEST_RATINGS, _MOST_ANSWERS = 3, 12  # so many words of one scale among so few are no accident
_TWO_CAPITALS = re.compile("[A-Z]{2}")
_NAMES = ("Na", "Nan", "Nat")  # no program spells a hole so


def real_words(holes: Mapping[str, int], levels: Collection[str], habits: Collection[str]) -> Counter[str]:
    """Those of a column's apparent `holes` that are levels, such as NA for Namibia, with their counts.

    `habits` is how the rest of the file spells its holes, in lower case. A word is a level if the file
    leaves its holes blank instead, or if it is one more code among codes of two capitals.
    """
    among_codes = all(_TWO_CAPITALS.fullmatch(level) for level in levels)
    found = Counter[str]()
    for word, count in holes.items():
        doubtful = word.lower() in MISSING_WORDS and word.lower() not in habits
        if doubtful and ("" in habits or word in _NAMES or (among_codes and _TWO_CAPITALS.fullmatch(word))):
            found[word] = count
    return found


def level_key(spelling: str) -> str:
    """A level without its letter case, spacing, encoding, invisible characters or closing full stop."""
    text = normalize("NFKC", spelling)
    visible = "".join(c for c in text if c.isspace() or category(c) not in ("Cc", "Cf"))
    return name_key(visible).removesuffix(".")


def merge_spellings(counts: Counter[str]) -> dict[str, str]:
    """The level of each spelling: the commonest of those that have the same `level_key`."""
    groups = _groups(spelling for spelling, _ in counts.most_common())
    varied = [group for group in groups if len(group) > 1]
    case_matters = all(len(group[0]) <= _SYMBOL_LENGTH for group in varied)
    levels = {}
    for usual, *others in groups:
        levels[usual] = usual
        for other in others:
            by_case = other.lower() == usual.lower()
            meant = case_matters and by_case and counts[other] >= _SLIP_SHARE * counts[usual]
            levels[other] = other if meant else usual
    return levels


def level_warnings(
    name: str, levels: Mapping[str, str], holes: Collection[str], habits: Collection[str]
) -> list[str]:
    found = []
    if words := [spelling for spelling in levels if spelling.lower() in MISSING_WORDS]:
        found.append(
            f"{shown(words[0])} in column {shown(name)} was kept as a level, since the file does not mark "
            f"its other holes so. If it marks a missing value, give --missing={words[0]}."
        )
    if merged := [_variant(spelling, level) for spelling, level in levels.items() if spelling != level]:
        found.append(f"In column {shown(name)}, spellings were taken as one level: {listed(merged)}.")
    if alike := [group for group in _groups(dict.fromkeys(levels.values())) if len(group) > 1]:
        found.append(
            f"In column {shown(name)}, {quoted(alike[0])} differ only in letter case, and were kept as "
            "separate levels."
        )
    # NA or the like among codes in capitals, if nothing else in the file shows it to be a hole
    if levels and all(map(str.isupper, levels)):
        advice = "If it is a level, give it another name."
        for word in sorted(holes):
            if word not in levels and word.lower() in MISSING_WORDS and word.lower() not in habits:
                found.append(f"{shown(word)} in column {shown(name)} counted as missing. {advice}")
    return found


def rating_order(levels: Iterable[str], scales: Sequence[Sequence[str]]) -> list[str]:
    """The levels from least to most if they are steps of one of the user's `scales` or of a known one."""
    distinct = list(dict.fromkeys(levels))
    for scale in scales:
        steps = list(map(level_key, scale))
        if distinct and all(level_key(level) in steps for level in distinct):
            return sorted(distinct, key=lambda level: steps.index(level_key(level)))
    return [level for _, level in sorted(zip(ranks(distinct), distinct, strict=False))]


def rating_warnings(columns: Mapping[str, Collection[str]], scales: Sequence[Sequence[str]]) -> list[str]:
    """For unordered levels that one or two answers, such as "Don't know", keep from being a rating scale.

    A word of degree is never blamed, since it is a real answer. Columns with the same cause share a warning.
    """
    causes, unknown = defaultdict(list), []
    for name, levels in columns.items():
        stated = {level_key(step) for scale in scales for step in scale}
        others = sorted(x for x in levels if level_key(x) not in stated and not x.lstrip("+-").isdecimal())
        others = [x for x in others if is_non_answer(x) or not is_graded(folded(x))]
        tried = (
            odd for count in (1, 2) for odd in combinations(others, count) if len(levels) <= _MOST_ANSWERS
        )
        if odd := next(
            (x for x in tried if len(rating_order({*levels} - {*x}, scales)) >= _FEWEST_RATINGS), ()
        ):
            causes[odd].append(name)
        elif len(levels) <= _MOST_ANSWERS and sum(is_graded(folded(x)) for x in levels) > max(
            len(levels) / 2, 2
        ):
            unknown.append(name)
    found = [
        f"Column{'s' * (len(names) > 1)} {quoted(names)} would be a rating scale but for {quoted(odd)}. "
        f"If that is no answer, give {' '.join(f'--missing={shlex.quote(word)}' for word in odd)}. "
        "If it is a step, give all the steps in order with --scale."
        for odd, names in causes.items()
    ]
    advice = f"The words of {quoted(unknown)} look like ratings of no known order. Give it with --scale."
    return found + [advice] * bool(unknown)


def _groups(spellings: Iterable[str]) -> list[list[str]]:
    groups = defaultdict(list)
    for spelling in spellings:
        groups[level_key(spelling)].append(spelling)
    return list(groups.values())


def _variant(spelling: str, level: str) -> str:
    if normalize("NFC", spelling) == normalize("NFC", level):  # the two would look the same
        return f"{shown(level)} with its accents encoded in two ways"
    return f"{shown(spelling)} as {shown(level)}"
