"""SPSS, Stata and SAS files: their missing codes, value labels and dates, read and written again."""

import gzip
import struct
from datetime import date, datetime, time
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_array_equal

from nlfa.io import limits
from nlfa.io.options import ReadOptions, TableError
from nlfa.io.reading import read_table
from nlfa.io.writing import write_table

NAN = np.nan
AGREE = {1: "Strongly disagree", 2: "Disagree", 3: "Neutral", 4: "Agree", 5: "Strongly agree"}
REGIONS = {1: "North", 2: "South", 3: "West"}
WRITERS = {
    "sav": pyreadstat.write_sav,
    "zsav": lambda *given, **more: pyreadstat.write_sav(*given, compress=True, **more),
    "por": pyreadstat.write_por,
    "dta": pyreadstat.write_dta,
    "xpt": pyreadstat.write_xport,
}


@pytest.fixture
def saved(tmp_path):
    def save(ending, columns, labels=None, **more):
        path = tmp_path / f"in.{ending}"
        WRITERS[ending](
            pd.DataFrame(columns), path, **more, **{"variable_value_labels": labels} if labels else {}
        )
        return path

    return save


def numbers(table, name):
    return table.numbers([name])[:, 0]


def words(table, name):
    return next(table.batches()).labels(name).tolist()


def rewritten(table, path, **fills):
    batches = (
        {n: batch.filled(n, fills[n][batch.rows]) if n in fills else batch.original(n) for n in table.names()}
        for batch in table.batches()
    )
    return write_table(path, batches, title=table.title)


@pytest.mark.parametrize("ending", WRITERS)
def test_each_format_gives_its_numbers_and_text(saved, ending):
    table = read_table(saved(ending, {"x": [1.5, NAN, -2.25, 0], "site": ["a", "b", "", "a"]}))
    assert_array_equal(numbers(table, "x"), [1.5, NAN, -2.25, 0])
    assert words(table, "site") == ["a", "b", None, "a"]
    assert [column.kind for column in table.columns] == ["number", "category"]


def test_declared_values_ranges_and_text_become_holes_and_are_told(saved):
    columns = {"q": [1.0, 9, 9, 2, 4], "pay": [-8, 10.5, -1, 30, 999], "site": ["a", "XX", "b", "a", "b"]}
    missing = {"q": [9], "pay": [{"lo": -np.inf, "hi": -1}, 999], "site": ["XX"]}
    table = read_table(saved("sav", columns, {"q": AGREE | {9: "Refused"}}, missing_ranges=missing))
    assert_array_equal(table.numbers(["q", "pay"]).T, [[1, NAN, NAN, 2, 4], [NAN, 10.5, NAN, 30, NAN]])
    assert words(table, "site") == ["a", None, "b", "a", "b"]
    (warning,) = table.warnings
    assert "9 ('Refused') in 2 cells, -8 in 1 cell" in warning and "in 'q', 'pay', 'site'." in warning


def test_statas_lettered_holes_are_told_and_survive(saved, tmp_path):
    columns, letters = {"q": [1.0, "a", 2.0, "z", None]}, {"q": ["a", "z"]}
    table = read_table(saved("dta", columns, {"q": AGREE | {"a": "Refused"}}, missing_user_values=letters))
    assert_array_equal(numbers(table, "q"), [1, NAN, 2, NAN, NAN])
    assert ".a ('Refused') in 1 cell, .z in 1 cell" in table.warnings[0]
    assert not rewritten(table, tmp_path / "out.dta", q=np.array([NAN, NAN, NAN, 4, 5]))
    back, facts = pyreadstat.read_dta(tmp_path / "out.dta", user_missing=True)
    assert back["q"].tolist() == [1, "a", 2, 4, 5] and facts.variable_value_labels["q"]["a"] == "Refused"


def test_sas_takes_labels_from_the_catalogue_beside_it(tmp_path):
    """pyreadstat cannot write these files. They hold made-up rows, written by its C library, ReadStat."""
    packed = Path(__file__).parents[1] / "fixtures" / "sas"
    path = tmp_path / "answers.sas7bdat"
    path.write_bytes(gzip.decompress((packed / "answers.sas7bdat.gz").read_bytes()))
    assert "The value labels of 'region', 'trust' were not found" in read_table(path).warnings[0]
    catalogue = tmp_path / "FORMATS.sas7bcat"
    catalogue.write_bytes(gzip.decompress((packed / "answers.sas7bcat.gz").read_bytes()))
    table = read_table(path)
    assert (
        words(table, "region") == ["North", "South", "West"] * 4 and words(table, "born")[0] == "1961-01-01"
    )
    assert_array_equal(numbers(table, "trust")[:5], [1, 2, 3, NAN, 5])
    assert ".R in 2 cells" in table.warnings[0] and table.label("trust") == "I trust my neighbours"
    with pytest.raises(TableError, match="holds only labels"):
        read_table(catalogue)
    catalogue.write_bytes(b"junk")
    with pytest.raises(TableError, match=r"catalogue 'FORMATS\.sas7bcat' is not readable"):
        read_table(path)


def listing(*labels):
    return dict(enumerate(labels, 1))


@pytest.mark.parametrize(
    ("labels", "codes"),
    [
        (AGREE, range(1, 6)),
        ({1: "disagree", 5: "agree"}, range(1, 6)),
        ({1: "Cold", 5: "Warm"}, [1, 5]),
        ({0: "Left", 10: "Right"}, range(11)),
        ({1: "Cold", 7: "Warm"}, [1, 2, 3, 4, 5, 7]),
        ({-3: "Cold", 3: "Warm"}, [-3, 0, 1, 2, 3]),
        (listing("Cold", "2", "3", "4", "Warm"), range(1, 6)),
        (listing("1. Never", "2. Sometimes", "3. Often"), range(1, 4)),
        (listing("Not at all", "Several days", "More than half the days", "Nearly every day"), range(1, 5)),
        (
            listing("Stimme gar nicht zu", "Stimme eher nicht zu", "Stimme eher zu", "Stimme voll zu"),
            range(1, 5),
        ),
        (listing("Does not apply", "Applies somewhat", "Applies fully"), range(1, 4)),
        (listing("Under 18", "18-24", "25-34", "35 or older"), range(1, 5)),
        ({97: "97 or older"}, [20, 35, 50, 71, 97]),
        (listing("Not sure at all", "Not sure", "Somewhat sure", "Very sure"), range(1, 5)),
        ({0: "No", 1: "Yes"}, [0, 1]),
    ],
)
def test_a_rating_stays_its_numbers(saved, labels, codes):
    cells = [float(code) for code in codes] * 3
    table = read_table(saved("sav", {"q": cells}, {"q": labels}, variable_measure={"q": "nominal"}))
    assert table.measurements == ["q"] and numbers(table, "q").tolist() == cells and not table.warnings


@pytest.mark.parametrize(
    "labels",
    [
        REGIONS,
        listing("Male", "Female"),
        listing("Married", "Widowed", "Divorced", "Never married"),
        listing("1. Catholic", "2. Protestant", "3. Jewish"),
        listing("Accepted", "Refused treatment", "Dropped out"),
        listing("Site 1", "Site 2", "Site 3"),
        listing("Labour", "Green", "Liberal") | {9: "Other"},
    ],
)
def test_a_nominal_variable_is_its_labels_unless_the_user_says_otherwise(saved, labels):
    path = saved("dta", {"v": list(labels) * 3}, {"v": labels})
    table = read_table(path)
    assert table.column("v").kind == "category" and words(table, "v") == [*labels.values()] * 3
    assert "--kind COLUMN=ordinal" in table.warnings[0]
    for table in read_table(path, ReadOptions(ordered=("v",))), read_table(path, expect=["v"]):
        assert numbers(table, "v")[:2].tolist() == [1, 2]


def test_labels_in_unknown_words_are_ordered_by_their_measure_or_by_their_company(saved):
    labels, cells = listing("eri mieltä", "siltä väliltä", "samaa mieltä"), [1.0, 2, 3, 2]
    assert read_table(
        saved("sav", {"a": cells}, {"a": labels}, variable_measure={"a": "ordinal"})
    ).measurements
    table = read_table(saved("sav", dict.fromkeys("abc", cells), dict.fromkeys("abc", labels)))
    assert table.measurements == ["a", "b", "c"] and "were read as ratings" in table.warnings[0]


def test_steps_that_are_coded_out_of_order_are_put_in_order(saved):
    table = read_table(saved("sav", {"q": [1.0, 2, 3] * 2}, {"q": listing("Agree", "Disagree", "Neutral")}))
    assert table.column("q").order == ("Disagree", "Neutral", "Agree") and not table.warnings


def test_codes_with_the_same_label_or_none_stay_apart(saved):
    labels = listing("North", "Other", "other", "West")
    table = read_table(saved("sav", {"v": [1.0, 2, 3, 4, 5]}, {"v": labels}))
    assert words(table, "v") == ["North", "Other (2)", "other (3)", "West", "5"]


@pytest.mark.parametrize(
    ("code", "label"),
    [
        (8, "Don't know"),
        (6, "DON\u2019T KNOW"),
        (0, "Not applicable"),
        (-1, "Refused"),
        (6, "Weiß nicht"),
        (9, "En osaa sanoa"),
        (6, "I have no children"),
    ],
)
def test_an_undeclared_non_answer_is_neither_fitted_nor_overwritten(saved, tmp_path, code, label):
    path = saved("sav", {"q": [1, 2, 3, 4, 5, code, NAN]}, {"q": AGREE | {code: label}})
    table, fills = read_table(path), np.full(7, 3.0)
    assert_array_equal(numbers(table, "q"), [1, 2, 3, 4, 5, NAN, NAN])
    assert f"{code} ({label!r}) in 'q' is not declared missing" in table.warnings[0]
    for name, read in ("out.sav", lambda p: pyreadstat.read_sav(p)[0]), ("out.csv", pd.read_csv):
        rewritten(table, tmp_path / name, q=fills)
        assert read(tmp_path / name)["q"].tolist() == [1, 2, 3, 4, 5, code, 3]
    for marker in label, f"q={code}":
        table = read_table(path, ReadOptions(missing=(marker,)))
        rewritten(table, tmp_path / "out.sav", q=fills)
        assert pyreadstat.read_sav(tmp_path / "out.sav")[0]["q"][5] == 3 and not table.warnings
    assert words(read_table(path, ReadOptions(categories=("q",))), "q")[5] == label


def test_numeric_keeps_a_code_off_the_scale_but_not_a_refusal(saved):
    path = saved("sav", {"q": [1.0, 3, 5, 6, 9]}, {"q": AGREE | {6: "Delighted", 9: "Refused"}})
    assert_array_equal(numbers(read_table(path, ReadOptions(numeric=("q",))), "q"), [1, 3, 5, 6, NAN])


def test_dont_know_in_the_middle_of_a_scale_is_a_step_and_is_told(saved):
    table = read_table(saved("sav", {"q": [1.0, 2, 3, 4, 5]}, {"q": AGREE | {3: "Don't know"}}))
    assert numbers(table, "q")[2] == 3 and "fitted as the middle of its scale" in table.warnings[0]


def test_a_model_that_knows_dont_know_as_a_level_still_gets_it(saved):
    path = saved("sav", {"v": [1.0, 8, 2]}, {"v": REGIONS | {8: "Don't know"}})
    batch = next(read_table(path, expect=["v"], as_text=["v"]).batches())
    assert batch.levels("v", ["North", "South", "Don't know"]).tolist() == ["North", "Don't know", "South"]
    assert batch.levels("v", ["North", "South"]).tolist() == ["North", None, "South"]


@pytest.mark.parametrize(
    ("ending", "display", "number", "text"),
    [
        ("sav", "ADATE10", 13_928_544_000, "2024-02-29"),
        ("sav", "MOYR8", 13_926_124_800, "2024-02-01"),
        ("sav", "DATETIME20", 13_928_547_661, "2024-02-29 01:01:01"),
        ("sav", "TIME8", 3661, "01:01:01"),
        ("dta", "%tdDD/NN/CCYY", 23_435, "2024-02-29"),
        ("dta", "%tc", 23_435 * 86_400_000 + 1500, "2024-02-29 00:00:01.500"),
        ("dta", "%tm", 769, "2024-02-01"),
        ("dta", "%tq", -1, "1959-10-01"),
        ("dta", "%tw", 53, "1961-01-08"),
        ("dta", "%td", 1e15, "1000000000000000"),
        ("xpt", "YYMMDD10.", 23_435, "2024-02-29"),
    ],
)
def test_a_date_is_known_by_its_format_and_keeps_its_number(saved, tmp_path, ending, display, number, text):
    table = read_table(
        saved(ending, {"seen": [number, NAN], "x": [1, 2.5]}, variable_format={"seen": display})
    )
    assert table.column("seen").kind == "date" and words(table, "seen") == [text, None]
    for other in ("sav", "dta") if number < 1e15 else (ending,):
        rewritten(table, tmp_path / f"out.{other}")
        assert words(read_table(tmp_path / f"out.{other}"), "seen") == [text, None]


def test_an_old_stata_file_takes_an_encoding(tmp_path):
    path = tmp_path / "old.dta"
    pd.DataFrame({"city": ["??????", "abc"]}).to_stata(path, version=114, write_index=False)
    path.write_bytes(path.read_bytes().replace(b"??????", "Москва".encode("cp1251")))
    assert words(read_table(path, ReadOptions(encoding="cp1251")), "city")[0] == "Москва"
    with pytest.raises(TableError, match="--encoding"):
        read_table(path, ReadOptions(encoding="utf-8"))
    with pytest.raises(TableError, match="no encoding named"):
        read_table(path, ReadOptions(encoding="klingon"))


@pytest.mark.parametrize("ending", WRITERS)
def test_a_cut_empty_or_foreign_file_is_refused(saved, ending):
    path = saved(ending, dict(zip("abc", np.random.default_rng(0).random((3, 500)), strict=True)))
    whole = path.read_bytes()
    for content in whole[: len(whole) // 2], whole[: len(whole) // 160 * 80], whole[:100], b"", b"a,b\n1,2\n":
        path.write_bytes(content)
        with pytest.raises(TableError, match=r"not a readable|end is missing|empty"):
            read_table(path)


def test_a_stata_file_that_has_lost_its_labels_is_refused(saved):
    path = saved("dta", {"v": [1, 2, 3]}, {"v": REGIONS})
    path.write_bytes(path.read_bytes().partition(b"<lbl>")[0])
    with pytest.raises(TableError, match=r"not a readable|end is missing"):
        read_table(path)


def test_a_transport_file_of_two_tables_is_refused(saved):
    path = saved("xpt", {"x": np.arange(10.0)})
    path.write_bytes(path.read_bytes() + path.read_bytes()[240:])
    with pytest.raises(TableError, match="several tables"):
        read_table(path)


def test_a_file_past_the_limits_is_refused_from_its_header(saved, monkeypatch):
    path = saved("dta", {"x": np.arange(1000.0), "y": 1.5})
    whole = path.read_bytes()
    path.write_bytes(whole.replace(b"<N>" + struct.pack("<q", 1000), b"<N>" + struct.pack("<q", 10**9)))
    with pytest.raises(TableError, match="times its size"):
        read_table(path)
    path.write_bytes(whole)
    monkeypatch.setattr(limits, "memory", lambda: 50_000)
    with pytest.raises(TableError, match="GiB of memory"):
        read_table(path)


@pytest.mark.parametrize("ending", ["sav", "zsav"])
def test_spss_to_spss_keeps_all_that_the_file_says(saved, tmp_path, monkeypatch, ending):
    monkeypatch.setattr(limits, "BATCH_CELLS", 32)
    columns = {
        "q": [1, 9, 2, NAN],
        "region": [3, 1, NAN, 2],
        "left": [0.1 + 0.2, 99, 1e-300, 7],
        "zip": ["007", "", "012", "é" * 200],
        "sex": ["M", "F", "", "F"],
    }
    labels = {"q": AGREE | {9: "Refused"}, "region": REGIONS, "sex": {"M": "Male", "F": "Female"}}
    more = {"column_labels": {"q": "Größe?"}, "variable_measure": {"q": "ordinal"}, "file_label": "Wave 1"}
    path, out = (
        saved("sav", columns, labels, missing_ranges={"q": [9], "left": [99]}, **more),
        tmp_path / f"o.{ending}",
    )
    fills = {"q": np.full(4, 4.0), "region": np.full(4, "South", object), "sex": np.full(4, "Male", object)}
    assert not rewritten(read_table(path), out, **fills)
    (back, facts), before = (pyreadstat.read_sav(each, user_missing=True) for each in (out, path))
    assert back.to_dict("list") == columns | {"q": [1, 4, 2, 4], "region": [3, 1, 2, 2], "sex": list("MFMF")}
    kept = "column_labels variable_value_labels missing_ranges variable_measure original_variable_types"
    assert all(getattr(facts, name) == getattr(before[1], name) for name in kept.split())
    assert facts.file_label == "Wave 1"


def test_a_declared_code_does_not_become_a_value_in_another_package(saved, tmp_path):
    path = saved("sav", {"q": [1.0, 9, 2]}, {"q": AGREE | {9: "Refused"}}, missing_ranges={"q": [9]})
    (warning,) = rewritten(read_table(path), tmp_path / "out.dta")
    back = pd.read_stata(tmp_path / "out.dta")["q"]
    assert back.dropna().tolist() == ["Strongly disagree", "Disagree"] and "plain holes: 'q'" in warning


def test_a_fill_does_not_land_on_a_declared_code(saved, tmp_path):
    table = read_table(saved("sav", {"x": [98.0, 99, 100]}, missing_ranges={"x": [99]}))
    assert "no longer declared missing" in rewritten(table, tmp_path / "out.sav", x=np.full(3, 99.0))[0]
    assert pyreadstat.read_sav(tmp_path / "out.sav")[0]["x"].tolist() == [98, 99, 100]


@pytest.mark.parametrize("ending", ["sav", "dta"])
def test_any_table_can_be_written_under_legal_names(tmp_path, ending):
    columns = {
        "body mass (g)": [1 / 3, NAN],
        "body_mass_g_": [1, 2],
        "2nd": [True, False],
        "with": ["ü", None],
        "long_id": [2**60 + 1, 5],
        "day": [date(2024, 2, 29), None],
        "moment": [datetime(1950, 1, 2, 3, 4, 5), None],
        "clock": [time(13, 30), None],
    }
    (warning,) = write_table(tmp_path / f"out.{ending}", [columns])
    back, facts = getattr(pyreadstat, f"read_{ending}")(tmp_path / f"out.{ending}")
    assert (
        list(back)[:4] == ["body_mass_g__2", "body_mass_g_", "v2nd", "vwith"] and "'2nd' to v2nd" in warning
    )
    assert back.iloc[0].tolist()[:5] == [1 / 3, 1, 1, "ü", str(2**60 + 1)]
    assert back.iloc[0].tolist()[5:] == [cells[0] for cells in list(columns.values())[5:]]
    assert facts.column_labels[0] == "body mass (g)"
