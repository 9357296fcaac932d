"""Text that says more than a name does: the steps of a rating scale, and limits such as `<0.05`."""

import re
from collections.abc import Sequence
from typing import Any

# Each scale runs from low to high. Words that share a step are joined by a bar.
_DEGREES = ("completely|totally", "strongly|very", "moderately|mostly", "", "somewhat|slightly|a little")
_MIDDLE = "neutral|neither|undecided|unsure|not sure"


def _two_sided(against: str, towards: str) -> list[str]:
    def side(word: str) -> list[str]:
        return ["|".join(f"{how} {word}|{word} {how}" for how in step.split("|")) for step in _DEGREES]

    middle = f"{_MIDDLE}|neither {towards} nor {against}|neither {against} nor {towards}"
    return [*side(against), middle, *reversed(side(towards))]


_SCALES = [
    {word.strip(): step for step, words in enumerate(scale) for word in words.split("|")}
    for scale in (
        _two_sided("disagree", "agree"),
        _two_sided("dissatisfied", "satisfied"),
        _two_sided("unlikely", "likely"),
        _two_sided("unimportant", "important"),
        _two_sided("inaccurate", "accurate"),
        [
            "never",
            "almost never|very rarely|hardly ever",
            "rarely|seldom",
            "occasionally",
            "sometimes",
            "about half the time",
            "fairly often",
            "often|frequently",
            "very often|very frequently",
            "usually|most of the time",
            "almost always",
            "always",
        ],
        ["very poor|very bad", "poor|bad", "fair|average", "good", "very good", "excellent"],
        ["none", "very low", "low", "medium|moderate", "high", "very high"],
        ["none", "mild", "moderate", "severe", "very severe|extreme"],
        [
            "not at all",
            "slightly|a little|a little bit",
            "somewhat",
            "moderately",
            "quite a bit|a lot",
            "very|very much",
            "extremely",
        ],
    )
]
_NUMBERING = re.compile(r"^\(?\d+[ .:=)\u2013-]+| ?\(\d+\)$")  # as in "4 - Agree" or "Agree (4)"
_LIMIT = re.compile(r"\s*(<=?|>=?|≤|≥)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")
# A censored cell is coded this much beyond its limit, which tells it from a value measured at the limit.
NUDGE, NUDGE_AT_ZERO = 1e-3, 1e-6


def ranks(levels: Sequence[Any]) -> tuple[int, ...]:
    """Each level's place from the lowest, if all are different steps of one rating scale. Else nothing."""
    words = [" ".join(str(level).casefold().replace("_", " ").split()) for level in levels]
    words = [_NUMBERING.sub("", word) for word in words]
    for scale in _SCALES:
        steps = [scale.get(word, -1) for word in words]
        if len(set(steps)) == len(steps) > 1 and -1 not in steps:
            return tuple(sorted(steps).index(step) for step in steps)
    return ()


def limit(value: Any) -> tuple[float, int] | None:
    """For text such as `<0.05`, the limit and -1 for below it or 1 for above."""
    found = _LIMIT.fullmatch(value) if isinstance(value, str) else None
    return found and (float(found[2]), -1 if found[1][0] in "<≤" else 1)  # type: ignore[return-value]


def censored_code(bound: float, side: int) -> float:
    return bound + side * (NUDGE * abs(bound) or NUDGE_AT_ZERO)
