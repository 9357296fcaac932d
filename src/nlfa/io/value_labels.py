"""What a variable's value labels say about its codes: which are no answer, and whether the rest are ordered.

SPSS's level of measurement decides little, since programs set "nominal" and "scale" without being asked.
"""

import re
from collections.abc import Collection, Mapping
from itertools import combinations, pairwise
from typing import Literal

from nlfa.io.missing import USUAL_CODES
from nlfa.table.words import MOST_STEPS, folded, is_graded, ranks

Labels = Mapping[float, str]
Verdict = Literal["number", "category", "probably a rating", "shuffled rating"]

_FEWEST_ITEMS = 3  # so many variables with the same labels are the items of one questionnaire
_FULLY_LABELLED = 2 / 3  # of the codes in use; a rating with labels on its ends and middle has fewer

# These are matched to `plain_label` labels. In the middle of a scale, the first kind is one of its steps.
_UNSURE = re.compile(
    r"(i |r )?(do not|dont|does not|doesnt|did not|didnt) (know|remember|recall)\b.*|dk\b.*|no opinion"
    r"|(cant|cannot|can not|hard to|difficult to) (say|choose|tell|remember|decide)|not sure|unsure|undecided"
    r"|weiss (ich )?nicht.*|no (sabe|se)\b.*|ns nc|(je )?ne sai[st] pas.*|nsp|weet (ik |het )?niet.*"
    r"|non s[ao]|nao s(ei|abe).*|vet (inte|ej|ikke)|ved ikke|nie wiem"
)
_WITHHELD = re.compile(
    r"(.* )?(declined? to (answer|say|state|respond)|prefers? not|rather not|dont know|verweigert)( .*)?"
    r"|(.* )?refus(ed|al|e)?( (to (answer|say|respond)|or|dk|no|not|na|by|missing|unknown|question)\b.*)?"
    r"|declined|rf|na|n a|iap|niu|nap|unknown|not known|(.* )?missing( data| values?)?|blank|invalid"
    r"|no (answer|response|reply|data|information)\b.*|non ?response|(.* )?inapplicable\b.*|inap\b.*"
    r"|not (applicable|asked|answered|ascertained|stated|reported|available|recorded|in universe)\b.*"
    r"|(does not|doesnt) apply|unanswered"
    r"|((valid|legitimate|legit|logical) )?skip(ped)?( (question|item|pattern|on|by|due)\b.*)?"
    r"|keine angabe|k a|fehlend|no (contesta|responde|aplica)|sans reponse|non (reponse|concerne|risponde)"
    r"|geen antwoord|niet van toepassing|nao respondeu"
)
_YES = re.compile(r"yes|true|correct|right|agree|checked|selected|mentioned|present|ja|oui|si|sim")
_NEGATION = re.compile(r"\b(?:dis|un|in)(?=(agree|satisfied|likely|important|accurate|true)\b)")


def is_non_answer(text: str) -> bool:
    return bool(_UNSURE.fullmatch(folded(text)) or _WITHHELD.fullmatch(folded(text)))


def non_answers(labels: Labels, used: Collection[float]) -> set[float]:
    """The codes whose labels say that no answer was given."""
    words = {code: plain_label(code, label) for code, label in labels.items()}
    found = {code for code, text in words.items() if _WITHHELD.fullmatch(text)}
    if any("applies" in text for text in words.values()):  # a scale from "does not apply" to "applies fully"
        found = {code for code in found if not words[code].endswith("apply")}
    unsure = {code for code, text in words.items() if _UNSURE.fullmatch(text)}
    if sum("sure" in text.split() for text in words.values()) > 2:  # a scale from "not sure" to "very sure"
        unsure = {code for code in unsure if not words[code].endswith("sure")}
    return (found | unsure) - middles(labels, {*labels, *used} - (found - unsure))


def middles(labels: Labels, codes: Collection[float]) -> set[float]:
    """A code such as "Don't know" that stands in the very middle of the others."""
    unsure = {code for code in codes if _UNSURE.fullmatch(plain_label(code, labels.get(code, "")))}
    others = set(codes) - unsure
    return {code for code in unsure if len(others) > 1 and 2 * code == min(others) + max(others)}


def off_scale(labels: Labels, used: Collection[float]) -> set[float]:
    """The labelled codes that are no part of a scale, in whatever words: they lie apart, or past its ends."""
    words = {code: plain_label(code, label) for code, label in labels.items()}
    odd = {code for code, text in words.items() if text and not is_graded(text)}
    odd -= {code for code in odd if f"{code:g}" in words[code].split()}  # as in 97 = "97 or older"
    pairs = combinations(sorted(words), 2) if len(words) <= 2 * MOST_STEPS else ()
    for low, high in sorted(pairs, key=lambda pair: pair[0] - pair[1]):  # the widest pair of opposites
        one, other = words[low], words[high]
        if one != other and _NEGATION.sub("", one) == _NEGATION.sub("", other):
            inside = [code for code in {*labels, *used} if low < code < high]
            if inside or " " in one:
                return {code for code in odd if not low <= code <= high and "or" not in words[code].split()}
    suspects = odd & set(USUAL_CODES)
    if _evenly_spaced(labels) and max(map(abs, labels), default=0) < MOST_STEPS:
        return set()
    rest = {*labels, *used} - suspects
    low, high = min(rest, default=0), max(rest, default=0)
    for code in sorted(suspects, key=abs):  # 7 continues 1 to 6, but -1 does not continue 0 to 5
        if low - 1 <= code <= high + 1 and not code < 0 <= low:
            low, high = min(low, code), max(high, code)
    return {code for code in suspects if rest and not low <= code <= high and code != -high}


def verdict(labels: Labels, used: Collection[float], measure: str, n_alike: int) -> Verdict:
    """What the codes in use are. `n_alike` counts the variables that have these labels."""
    words = {code: text for code, label in sorted(labels.items()) if (text := plain_label(code, label))}
    texts, named = list(words.values()), sum(code in words for code in used)
    if len(words) < 2 or named <= _FULLY_LABELLED * len(used):
        return "number"
    if order := list(ranks(texts)):
        return "number" if order in (sorted(order), sorted(order, reverse=True)) else "shuffled rating"
    graded = 2 * sum(is_graded(text) for text in texts) > len(texts)
    yes_no = len(texts) == 2 and any(map(_YES.fullmatch, texts))
    anchors = len(texts) < len(labels) or (len(texts) == 2 and 2 < max(words) - min(words) < MOST_STEPS)
    bands = _are_bands([labels[code] for code in words], words)
    if measure == "ordinal" or graded or yes_no or anchors or bands:
        return "number"
    items = n_alike >= _FEWEST_ITEMS and len(words) <= MOST_STEPS and _evenly_spaced(words)
    if items and len(words) == 2:  # two codes have no order to get wrong
        return "number"
    return "probably a rating" if items and measure != "nominal" else "category"


def plain_label(code: float, label: str) -> str:
    """A label in lower-case words, without its own code in front."""
    return folded(_unnumbered(code, label))


def _unnumbered(code: float, label: str) -> str:
    own = re.escape(f"{code:g}")
    return re.sub(rf"^\s*[(\[]?\+?0*{own}(\s*$|\s*[.:=)\]\u2013-]+\s*(?!\s*\d)|\s+(?=[A-Z]))", "", label)


def _are_bands(labels: list[str], codes: Collection[float]) -> bool:
    """Whether they are amounts in order, such as "Under 18", "18-24" and "25-34", but not "Site 1"."""
    texts = [_unnumbered(*pair) for pair in zip(codes, labels, strict=True)]
    found = [re.search(r"\d+(\.\d+)?", re.sub(r"(?<=\d)[,. ](?=\d{3}\b)", "", text)) for text in texts]
    amounts = [float(number[0]) for number in found if number]
    named = len({re.sub(r"\d+", "", text) for text in texts}) == 1 and texts[0][:1].isalpha()
    in_order = amounts in (sorted(amounts), sorted(amounts, reverse=True))
    return in_order and not named and len(set(amounts)) > 1 and len(amounts) >= max(len(texts) - 1, 3)


def _evenly_spaced(codes: Collection[float]) -> bool:
    return len({high - low for low, high in pairwise(sorted(codes))}) == 1
