"""Text that says more than a name does: the steps of a rating scale, and limits such as `<0.05`.

The words are those of English, Spanish, Portuguese, French, Italian, German and Dutch, as `folded` has them.
"""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

# A step of a two-sided scale is a quality, perhaps denied, with one of these degrees. Bars join synonyms.
_DEGREES = (
    "slightly|a little|a bit|not very|not so|not too|not really|ligeramente|un poco|poco|pouco"
    "|un peu|peu|wenig",
    "somewhat|rather|partly|partially|tend to|algo|parcialmente|en parte|em parte|mas bien|plutot|piuttosto"
    "|eher|etwas|enigszins|een beetje",
    "moderately|mostly|fairly|quite|pretty|probably|moderadamente|bastante|assez|abbastanza|ziemlich|tamelijk",
    "",
    "strongly|very|highly|definitely|muy|muito|fortemente|tres|molto|sehr|zeer|sterk",
    "completely|totally|extremely|fully|entirely|absolutely|very strongly|at all|totalmente|completamente"
    "|extremadamente|plenamente|nada|per niente|per nulla|del tutto|tout a fait|du tout|totalement"
    "|voll und ganz|voll|vollig|gar|uberhaupt|helemaal|volledig",
)
_DEGREE_OF = {word: step for step, words in enumerate(_DEGREES, 1) for word in words.split("|")}
_DEGREE = re.compile(rf"\b({'|'.join(sorted(filter(None, _DEGREE_OF), key=len, reverse=True))})\b")
_DENIAL = re.compile(
    r"\b(not|no|nao|non|pas|nicht|niet|nada|per niente|per nulla|(?<!un )(poco|peu)|pouco|wenig)\b"
)
_OPPOSITE = re.compile(r"^(dis|des|un|in|im|on)(?=\w{4})")
_FILLERS = re.compile(r"\b(i|do|ich|zu|mee|de|en|in|estoy|sono|suis|je|ne|d(?=accord))\b|\bd(?=accord)")
_PAIRS = {"discordo": "concordo", "oppose": "support", "false": "true", "difficult": "easy"}
_MIDDLE = re.compile(
    r"neutr(al|o|e|ale|aal)|neither( .*)?|undecided|unsure|not sure|indiferente|indeciso|unentschieden"
    r"|(ni|nem|ne) .* (ni|nem|ne) .*|teils teils|weder( .*)? noch.*|noch .* noch .*|niet .* niet .*"
)
# Other scales are listed from low to high.
_SCALES = [
    {word: step for step, words in enumerate(scale.split(", ")) for word in words.split("|")}
    for scale in (
        "never|nunca|jamais|mai|nie|nooit, almost never|very rarely|hardly ever|casi nunca|quase nunca"
        "|fast nie, rarely|seldom|raramente|rara vez|pocas veces|rarement|selten|zelden, "
        "occasionally|ocasionalmente|gelegentlich, sometimes|a veces|algunas veces|as vezes|parfois|a volte"
        "|manchmal|soms, about half the time, fairly often, often|frequently|a menudo|frecuentemente"
        "|frequentemente|souvent|spesso|oft|haufig|vaak, very often|very frequently|muy a menudo|tres souvent"
        "|sehr oft, usually|most of the time|meistens, almost always|casi siempre|quase sempre|fast immer, "
        "always|siempre|sempre|toujours|immer|altijd",
        "never|not at all, several days, monthly, weekly, more than half the days, nearly every day, daily",
        "very poor|very bad|muy malo|sehr schlecht, poor|bad|malo|schlecht, fair|average|regular|mittel, "
        "good|bueno|gut, very good|muy bueno|sehr gut, excellent|excelente",
        "much worse, worse, about the same|the same|same, better, much better",
        "none, very low|muy bajo, low|bajo, medium|moderate|medio, high|alto, very high|muy alto",
        "none, mild, moderate, severe, very severe|extreme",
        "not at all|nada|gar nicht, slightly|a little|a little bit|poco|wenig, somewhat|algo|etwas, "
        "moderately, quite a bit|a lot|bastante|ziemlich, very|very much|a great deal|mucho|sehr, extremely",
    )
]
# Any label with one of these says how much of something there is.
_GRADED = re.compile(
    rf"\b({'|'.join({word for scale in _SCALES for word in scale} - {'none', 'same', 'regular', 'mai'})}"
    r"|nearly|almost|hardly|much|some|too|less|more|of the time|(every|most) days?|once|twice|times|teils"
    r"|stimme|trifft|(dis)?(agree|satisfied|approve|accordo)|oppose|favou?r|(des)?acuerdo|(con|dis)cordo"
    r"|daccordo?|(on)?eens)\b(?! school)"
)
MOST_STEPS = 11  # of a rating: 0 to 10
_QUANTITY = re.compile(r"\d+ (\w{1,3}|[a-z]+)")  # such as 5 kg
_NUMBERED = re.compile(r"\(?([-+]?\d+)(?:\.0+)?(?:$|[ .:=)\u2013-]+(?=[^\W\d]))(.*)|(.*?) ?\((\d+)\)")
_LIMIT = re.compile(r"\s*(<=?|>=?|≤|≥)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")
# A censored cell is coded this much beyond its limit, which tells it from a value measured at the limit.
NUDGE, NUDGE_AT_ZERO = 1e-3, 1e-6


def folded(text: str) -> str:
    """In words of lower case, without accents or apostrophes."""
    bare = re.sub("[\u0300-\u036f'\u2019`]", "", unicodedata.normalize("NFD", text.casefold()))
    return " ".join(re.findall(r"[^\W_]+", bare))


def is_graded(text: str) -> bool:
    """Whether some `folded` words could be a step of a scale."""
    return any([_DEGREE.search(text), _GRADED.search(text), _MIDDLE.fullmatch(text)])


def ranks(levels: Sequence[Any]) -> tuple[int, ...]:
    """Each level's place from the lowest, if all are different steps of one rating scale. Else nothing.

    Steps may have numbers, as in "4 - Agree", and some may have nothing else.
    """
    found = [_NUMBERED.fullmatch(str(level).strip()) for level in levels]
    numbers = [int(each[1] or each[4]) if each else None for each in found]
    words = [
        folded(each[2] or each[3] or "" if each else str(x)) for x, each in zip(levels, found, strict=True)
    ]
    steps = _steps(words) if all(words) else []
    if any(words) and words.count("") > 1 and not any(_QUANTITY.fullmatch(str(level)) for level in levels):
        steps = _among_numbers(numbers, words)
    return tuple(sorted(steps).index(step) for step in steps) if len(set(steps)) == len(steps) > 1 else ()


def _steps(words: list[str]) -> list[float]:
    """From -1 for the lowest step of their scale to 1 for the highest. Nothing if they share no scale."""
    for scale in _SCALES:
        if all(word in scale for word in words):
            return [2 * scale[word] / max(scale.values()) - 1 for word in words]
    sides = {word: _side(word) for word in words if not _MIDDLE.fullmatch(word)}
    qualities = {quality for quality, _ in sides.values()}
    opposites = {each: _PAIRS.get(each, _OPPOSITE.sub("", each)) for each in qualities}
    opposites = {each: other for each, other in opposites.items() if other != each}
    if len(qualities) == 1 and not any(map(_GRADED.fullmatch, opposites.values())):
        opposites = {}  # "important" is no opposite
    opposites = {each: other for each, other in opposites.items() if each not in opposites.values()}
    if len({opposites.get(each, each) for each in qualities}) != 1 or not any(map(is_graded, words)):
        return []
    signed = {word: -step if quality in opposites else step for word, (quality, step) in sides.items()}
    return [signed.get(word, 0) for word in words]


def _side(word: str) -> tuple[str, float]:
    """The quality that a step names, and how strongly it affirms that, up to 1, or denies it."""
    degree = _DEGREE.search(word)
    quality = " ".join(_FILLERS.sub("", _DENIAL.sub("", _DEGREE.sub("", word, 1))).split())
    return quality, _DEGREE_OF[degree[0] if degree else ""] / len(_DEGREES) * (
        -1 if _DENIAL.search(word) else 1
    )


def _among_numbers(numbers: list[int | None], words: list[str]) -> list[float]:
    """Bare words take the places that the numbers leave: below them, above them, or in the middle."""
    bare = [word for word, number in zip(words, numbers, strict=True) if number is None]
    known, steps = [number for number in numbers if number is not None], sorted(_steps(bare)) if bare else []
    inner = sorted(set(range(min(known), min(max(known), min(known) + MOST_STEPS))) - set(known))
    if max(known) - min(known) >= MOST_STEPS or (bare and not steps):
        return []
    below = [min(known) - 1] * (bool(steps) and steps[0] < 0)
    above = [max(known) + 1] * (bool(steps) and steps[-1] > 0)
    middle = len(steps) - len(below) - len(above)
    if middle not in (0, len(inner)):
        return []
    places = dict(zip(steps, below + inner[:middle] + above, strict=True))
    own = dict(zip(bare, _steps(bare) if bare else (), strict=True))
    return [
        places[own[word]] if number is None else number for word, number in zip(words, numbers, strict=True)
    ]


def limit(value: Any) -> tuple[float, int] | None:
    """For text such as `<0.05`, the limit and -1 for below it or 1 for above."""
    found = _LIMIT.fullmatch(value) if isinstance(value, str) else None
    return found and (float(found[2]), -1 if found[1][0] in "<≤" else 1)  # type: ignore[return-value]


def censored_code(bound: float, side: int) -> float:
    return bound + side * (NUDGE * abs(bound) or NUDGE_AT_ZERO)
