"""Scales, codes and statistics files as people keep them. Each remedy that a message offers is run."""

import json
import re
import shlex
import struct

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from commands import refusal, run, saved, succeeds

import nlfa
from nlfa.io.reading import read_table

pytestmark = pytest.mark.usefixtures("no_report", "small_ensemble")
AGREE = ["Strongly disagree", "Disagree", "Neither agree nor disagree", "Agree", "Strongly agree"]
SPANISH = [
    "Muy en desacuerdo",
    "En desacuerdo",
    "Ni de acuerdo ni en desacuerdo",
    "De acuerdo",
    "Muy de acuerdo",
]
OWN = ["Hate it", "Meh", "Fine, really", "Like it", "Love it"]


def answers(seed=0, rows=120):
    rng = np.random.default_rng(seed)
    cells = np.digitize(rng.normal(rng.normal(size=(rows, 1)), 0.5, (rows, 4)), [-1.6, -0.4, 0.4, 1.6])
    return pd.DataFrame(cells + 1.0, columns=["q1", "q2", "q3", "q4"])


def worded(words):
    return answers().map(lambda code: words[int(code) - 1])


def factors(path, *options):
    out = path.with_name("out")
    result = succeeds("fit", path, "--out", out, "--factors", 1, *options)
    return pd.read_csv(out / "factors.csv")["factor_1"], result


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    model = nlfa.NonlinearFactorAnalysis(1, random_state=0)
    return model.fit_transform(pd.read_csv(saved(answers(), folder / "t.csv")))[:, 0]


@pytest.mark.parametrize(
    ("words", "options"),
    [
        (SPANISH, []),
        (["Strongly disagree", "2", "3", "4", "Strongly agree"], []),
        (["1 = Never again", "2", "3", "4", "5 = Any day"], []),
        (OWN, ["--scale", 'hate it, Meh,"Fine, really",Like it,Love it']),
        (["Cold", "2", "3", "4", "Hot"], ["--scale", "Cold,2,3,4,Hot"]),
    ],
)
def test_a_scale_in_words_gives_the_factors_of_its_numbers(words, options, clean, tmp_path):
    path = saved(worded(words), tmp_path / "t.csv")
    found, result = factors(path, *options)
    assert np.abs(found - clean).max() < 0.05 and not result.warnings
    succeeds("transform", path, "--model", tmp_path / "out/model.nlfa", "--out", tmp_path / "again.csv")
    assert np.abs(pd.read_csv(tmp_path / "again.csv")["factor_1"] - found).max() < 1e-9


def test_unknown_words_and_a_scale_that_fits_nothing_name_the_option(tmp_path):
    path, out = saved(worded(OWN), tmp_path / "t.csv"), ("--out", tmp_path / "out")
    assert "--scale" in refusal("fit", path, *out) and "--scale" in refusal(
        "fit", path, *out, "--kind", "q1=ordinal"
    )
    assert "has the words of no column" in run("fit", path, *out, "--scale", "low,high").err
    assert "two or more different" in refusal("fit", path, *out, "--scale", "low")


def spoiled(frame, value, every=17):
    frame = frame.astype(object) if isinstance(value, str) else frame.copy()
    frame.iloc[::every] = value
    return frame


def labelled(path, frame, labels):
    pyreadstat.write_sav(frame, path, variable_value_labels=dict.fromkeys(frame, labels))
    return path


MEASURED = (answers() + np.random.default_rng(1).normal(0, 0.3, (120, 4))).round(3)
STEPS = dict(enumerate(AGREE, 1))
# Each writes a file, and gives words from the message about it.
TROUBLES = {
    "not sure": lambda f: (saved(spoiled(worded(AGREE), "Not sure"), f / "t.csv"), "but for 'Not sure'"),
    "no sabe": lambda f: (saved(spoiled(worded(SPANISH), "No sabe"), f / "t.csv"), "but for 'No sabe'"),
    "a code": lambda f: (saved(spoiled(MEASURED, -999), f / "t.csv"), "'q1' is -999"),
    "zeros": lambda f: (saved(spoiled(MEASURED + 100, 0), f / "t.csv"), "hold 0, apart"),
    "a limit": lambda f: (saved(spoiled(MEASURED, "<LOD"), f / "t.csv"), "does not say what the limit is"),
    "a level": lambda f: (saved(MEASURED.assign(at=["NA", "US", "DE"] * 40), f / "t.csv"), "kept as a level"),
    "no header": lambda f: (saved(MEASURED, f / "t.csv", header=False), "where the column names should be"),
    "an encoding": lambda f: (saved(MEASURED.add_prefix("é"), f / "t.csv", encoding="cp1252"), "not utf-8"),
    "refused": lambda f: (labelled(f / "t.sav", spoiled(answers(), 9), STEPS | {9: "Refused"}), "no answer"),
    "a middle": lambda f: (labelled(f / "t.sav", answers(), STEPS | {3: "Don't know"}), "as the middle"),
    "no order": lambda f: (labelled(f / "t.sav", answers(), dict(enumerate(OWN, 1))), "share their labels"),
}


@pytest.mark.parametrize("trouble", TROUBLES)
def test_each_remedy_that_a_message_offers_works(trouble, tmp_path):
    path, words = TROUBLES[trouble](tmp_path)
    command = "fit", path, "--out", tmp_path / "out", "--factors", 1
    (message,) = (line for line in run(*command).err.splitlines() if words in line)
    message = message.replace("(such as ", "").replace("COLUMN=", "q1=")
    remedies = re.findall(
        r"--(?:missing|kind|header-line|encoding)[= ](?:'[^']*'|\"[^\"]*\"|[^\s,])+", message
    )
    assert remedies and "Neither" not in message
    for remedy in remedies:
        result = succeeds(*command, *shlex.split(remedy.removesuffix(".")))
        left = [line for line in result.warnings if words in line]
        assert not left or ("q1=" in remedy and "'q1'" not in left[0]), (remedy, left)


def test_a_second_wave_is_matched_by_its_labels(tmp_path):
    model, ends = tmp_path / "out/model.nlfa", {1: AGREE[0], 5: AGREE[4]}

    def applied(frame, labels):
        path = labelled(tmp_path / "second.sav", frame, labels)
        result = succeeds("transform", path, "--model", model, "--out", tmp_path / "f.csv")
        assert ("matched by their labels" in result.err) != frame.equals(answers())
        return pd.read_csv(tmp_path / "f.csv")["factor_1"]

    first = factors(labelled(tmp_path / "first.sav", answers(), STEPS))[0]
    for recode in (lambda code: code), (lambda code: 6 - code), (lambda code: code - 1):
        for labels in STEPS, ends, dict(enumerate(SPANISH, 1)):
            found = applied(recode(answers()), {recode(code): word for code, word in labels.items()})
            assert np.abs(found - first).max() < 1e-9
    odd = labelled(
        tmp_path / "odd.sav", answers(), {1: AGREE[4], 2: AGREE[0], 3: AGREE[1], 4: "Often", 5: "Rarely"}
    )
    assert "coded otherwise than in the fit" in refusal(
        "transform", odd, "--model", model, "--out", tmp_path / "f.csv"
    )
    flipped = labelled(
        tmp_path / "flipped.sav", 6 - answers(), {6 - code: word for code, word in STEPS.items()}
    )
    for name in "first", "flipped":
        succeeds("monitor", tmp_path / "first.sav", flipped.with_stem(name), "--out", tmp_path / name)
    assert (tmp_path / "first/scores.csv").read_text() == (tmp_path / "flipped/scores.csv").read_text()


@pytest.mark.parametrize("separator", [" ", "\t", ","])
@pytest.mark.parametrize("labels", [[str(k) for k in range(1, 121)], [f"case {k}" for k in range(120)]])
def test_rs_header_may_lack_a_name_for_the_row_labels(separator, labels, tmp_path):
    frame = MEASURED.assign(site=["a", "b"] * 60).set_axis(labels)
    frame.to_csv(tmp_path / "t.txt", sep=separator, index_label=False, quoting=2)
    table = read_table(tmp_path / "t.txt")
    assert table.names("id", "text") == ["column_1"] and np.array_equal(
        table.numbers(list(MEASURED)), MEASURED
    )


def test_a_header_that_lacks_its_last_name_is_not_shifted(tmp_path):
    for frame in MEASURED, MEASURED.rename_axis("id").reset_index():
        path = saved(frame, tmp_path / "t.csv")
        path.write_text(path.read_text().replace(",q4", ""))
        assert "fields where" in refusal("fit", path, "--out", tmp_path / "out")


def test_statas_label_sets_and_names_survive(tmp_path):
    names = [*(f"sat{k}" for k in range(1, 11)), "sat", "ความพึงพอใจในการทำงาน", "संतुष्टि", "é" * 32]
    frame = pd.concat([answers(seed, 60) for seed in range(4)], axis=1).iloc[:, :14].set_axis(names, axis=1)
    labels = {name: {1: f"low {name}", 5: f"high {name}"} for name in names}
    frame = frame.mask(np.eye(60, 14, dtype=bool))
    pyreadstat.write_sav(frame.iloc[:, :-3], tmp_path / "t.sav", variable_value_labels=labels)
    succeeds("impute", tmp_path / "t.sav", "--out", tmp_path / "t.dta")
    found = pyreadstat.read_dta(tmp_path / "t.dta")[1].variable_value_labels
    assert {name: found[name] for name in names[:-3]} == {name: labels[name] for name in names[:-3]}
    result = succeeds("impute", saved(frame, tmp_path / "t.csv"), "--out", tmp_path / "u.dta")
    assert list(pd.read_stata(tmp_path / "u.dta")) == names and "names that" not in result.err
    succeeds("impute", saved(frame.iloc[:, -4:-1], tmp_path / "t.csv"), "--out", tmp_path / "u.sav")
    assert list(pyreadstat.read_sav(tmp_path / "u.sav")[0]) == names[-4:-1]


def test_a_weight_and_a_filter_are_no_items_and_the_weight_is_kept(tmp_path):
    rng = np.random.default_rng(0)
    frame = spoiled(answers(), np.nan).assign(
        long_weight=rng.uniform(0.5, 2, 120), **{"filter_$": [0.0, 1.0] * 60}
    )
    frame.insert(0, "note", "x" * 300)  # two variables in the file, of 32 records and 6
    pyreadstat.write_sav(frame, tmp_path / "t.sav")
    data = bytearray((tmp_path / "t.sav").read_bytes())
    index = 1 + (data.index(b"LONG_WEI") - 24 - 176) // 32
    struct.pack_into("<i", data, 76, index)
    (tmp_path / "t.sav").write_bytes(data)
    result = factors(tmp_path / "t.sav")[1]
    assert "weighted by 'long_weight'" in result.out and "is the file's filter" in result.err
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["columns_used"] == ["q1", "q2", "q3", "q4"]
    assert (summary["columns_set_aside"]["long_weight"], summary["columns_set_aside"]["filter_$"]) == (
        "weights",
        "filter",
    )
    for options, added in ((), 0), (("--draws", 2), 1):
        succeeds("impute", tmp_path / "t.sav", "--out", tmp_path / "filled.sav", *options)
        assert struct.unpack_from("<i", (tmp_path / "filled.sav").read_bytes(), 76) == (index + added,)


@pytest.mark.parametrize(("ending", "display", "unit"), [("dta", "%tcHH:MM", 1000), ("xpt", "TOD8.", 1)])
def test_a_moment_that_is_shown_as_a_time_of_day_is_a_date(ending, display, unit, tmp_path):
    frame = answers().assign(seen=unit * (2.02e9 + np.random.default_rng(0).integers(10**6, size=120)))
    write = pyreadstat.write_dta if ending == "dta" else pyreadstat.write_xport
    write(frame, tmp_path / f"t.{ending}", variable_format={"seen": display})
    table = read_table(tmp_path / f"t.{ending}")
    assert table.names("date") == ["seen"] and next(table.batches()).labels("seen")[0].startswith("2024-01")


def test_a_macintosh_encoding_is_read(tmp_path):
    pyreadstat.write_dta(answers().assign(town=["Gen?ve", "Bern"] * 60), tmp_path / "t.dta", version=12)
    (tmp_path / "t.dta").write_bytes(
        (tmp_path / "t.dta").read_bytes().replace(b"Gen?ve", "Genève".encode("mac-roman"))
    )
    factors(tmp_path / "t.dta", "--encoding", "macintosh")
    assert pd.read_csv(tmp_path / "out/factors.csv")["town"][0] == "Genève"


def test_a_stopped_pump_is_not_taken_for_missing_values(tmp_path):
    frame = MEASURED + 100
    frame.iloc[40:60] = 0
    assert not read_table(saved(frame, tmp_path / "t.csv")).warnings


def test_a_linear_model_does_not_warn_of_curves_in_its_ratings():
    rng = np.random.default_rng(0)
    model = nlfa.NonlinearFactorAnalysis(1, random_state=0).fit(
        rng.normal(rng.normal(size=(400, 1)), 0.5, (400, 6)) > 1.5
    )
    assert (
        not model.n_hidden_ and model.curvature_.max() > 0.2 and "Curvature is above" not in model.summary()
    )
