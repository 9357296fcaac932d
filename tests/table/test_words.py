"""The order of rating words, in whatever order and letter case they come."""

import numpy as np
import pytest

from nlfa.table.words import ranks


@pytest.mark.parametrize(
    "scale",
    [
        "Strongly disagree|Disagree|Somewhat disagree|Neither agree nor disagree|Somewhat agree|Agree"
        "|Strongly agree",
        "Disagree strongly|Disagree a little|Not sure|Agree a little|Agree strongly",
        "Not at all important|Slightly important|Moderately important|Important|Very important",
        "Very unimportant|Unimportant|Important",
        "Not at all happy|Not very happy|Fairly happy|Very happy",
        "Very uncomfortable|Somewhat uncomfortable|Neutral|Comfortable",
        "Strongly oppose|Oppose|Support|Strongly support",
        "Disagree|Agree",
        "Totalmente en desacuerdo|En desacuerdo|Ni de acuerdo ni en desacuerdo|De acuerdo"
        "|Totalmente de acuerdo",
        "Muy en desacuerdo|Algo en desacuerdo|Neutral|Algo de acuerdo|Muy de acuerdo",
        "Nada de acuerdo|Poco de acuerdo|Bastante de acuerdo|Muy de acuerdo",
        "Muy insatisfecho|Insatisfecho|Satisfecho|Muy satisfecho",
        "Nunca|Casi nunca|A veces|Casi siempre|Siempre",
        "Discordo totalmente|Discordo|Nem concordo nem discordo|Concordo parcialmente|Concordo totalmente",
        "Pas du tout d'accord|Plutôt pas d\u2019accord|Ni d'accord ni en désaccord|D'accord"
        "|Tout à fait d'accord",
        "Stimme überhaupt nicht zu|Stimme eher nicht zu|Teils/teils|Stimme eher zu|Stimme voll und ganz zu",
        "Per niente d'accordo|In disaccordo|Poco d'accordo|Abbastanza d'accordo|Molto d'accordo",
        "Helemaal mee oneens|Mee oneens|Neutraal|Mee eens|Helemaal mee eens",
        "Not at all|Several days|More than half the days|Nearly every day",
        "1 - Strongly disagree|2 - Disagree|4 - Agree",
        "Strongly disagree|2|3|4|Strongly agree",
        "Strongly disagree|2|3|Neutral|5|6|Strongly agree",
        "2|3|4|Always",
        "Never|2|3|4",
        "0 = Worst imaginable|1|2|9|10 = Best imaginable",
        "Cold (1)|2|3|Hot (4)",
    ],
)
def test_a_scale_is_ordered(scale):
    steps = scale.split("|")
    order = np.random.default_rng(0).permutation(len(steps)).tolist()
    assert list(ranks([steps[k] for k in order])) == order == list(ranks([steps[k].upper() for k in order]))


@pytest.mark.parametrize(
    "levels",
    [
        "north|south|east",
        "Agree|Satisfied|Neutral",
        "Not sure|Neutral|Agree|Disagree",
        "Employed|Unemployed|Retired",
        "Ni uno ni otro|Uno|Otro",
        "1|2|3",
        "1|2|3|other",
        "2|3|4|4 - Agree",
        "2|3|10 mg|5 kg",
        "Site 1|Site 2|3",
    ],
)
def test_other_levels_are_not(levels):
    assert ranks(levels.split("|")) == ()
