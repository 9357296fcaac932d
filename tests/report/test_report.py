import base64
import functools
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictured import BROKEN_ROW, HOSTILE, KINDS, WILD_ROW, fitted, named
from scipy import stats

import nlfa
from nlfa.report import words
from nlfa.report.page import render
from nlfa.report.templates import script

SVG = "{http://www.w3.org/2000/svg}"


class Page(HTMLParser):
    """What a browser would make of the report: its text, elements, table rows and pictures."""

    def __init__(self, html):
        super().__init__()
        self.html, self.text, self.tags, self.rows, self.pictures = html, "", set(), [], []
        self.scripts = re.findall(r"<script[^>]*>(.*?)</script>", html, re.DOTALL)
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.text += "|" * (tag == "td")
        for name, address in attributes:
            if name in ("src", "href"):
                kind, data = address.split(",")
                assert kind == "data:image/svg+xml;base64"
                self.pictures.append(ElementTree.fromstring(base64.b64decode(data)))
        if tag == "tr":
            self.row_start = len(self.text)

    def handle_endtag(self, tag):
        if tag == "tr":
            self.rows.append([cell.strip() for cell in self.text[self.row_start :].split("|")[1:]])

    def handle_data(self, data):
        self.text += data

    def section(self, name):
        return Page(re.search(f'<section id="{name}">(.*?)</section>', self.html, re.DOTALL)[1])

    def table(self, section):
        return [row for row in self.section(section).rows if row]

    def labels(self):
        return {text.text for picture in self.pictures for text in picture.iter(f"{SVG}text")}


@functools.cache
def page(kind):
    model, table = fitted(kind)
    color = pd.Series(np.resize(HOSTILE, len(table)), name="<b>$c^{$")
    names = [f"<u>{row}" for row in table.index]
    notes = ["<i>Take care", "<i>Take care"]
    return Page(render(model, table, title="<script>.csv", color=color, row_names=names, notes=notes))


@pytest.mark.parametrize("kind", KINDS)
def test_the_page_is_self_contained_and_users_text_stays_text(kind):
    report = page(kind)
    assert len(report.pictures) == (3 if kind == "none" else 7) == report.html.count("<img")
    assert not report.tags & {"link", "b", "i", "u"}
    *data, code = report.scripts  # the page's own, which alone its policy lets run
    assert code == script()["script"] and f"script-src '{script()['script_hash']}'" in report.html
    assert len(data) == (kind != "none") and not set("<>&") & set("".join(data))
    assert not re.search(r"url\(|@import|https?:", report.html)
    assert not any(picture.findall(f".//{SVG}script") for picture in report.pictures)
    assert "<script>.csv" in report.text and report.text.count("<i>Take care") == 1
    assert all(name in report.text for name in fitted(kind)[0].feature_names_in_)
    assert set(HOSTILE[:3]) <= report.labels()
    assert len(report.html) < 2e6


def test_the_page_opens_with_the_findings():
    model = fitted("curved")[0]
    text, share = page("curved").text, model.explained_variance_ratio_.sum()
    findings = [f"2 hidden factors explain {share:.0%} of", "Nonlinearity helped:", "Warnings", "strength"]
    places = [text.index(finding) for finding in findings]
    assert places == sorted(places)
    assert "1 hidden factor explains" in page("one").text and "did not help" in page("one").text
    assert "No hidden factors were found" in page("none").text
    weak = fitted("many")[0].weak_factors_.sum()
    assert f"the {weak} factors marked as weak" in page("many").text
    assert sum(row[0].endswith("weak") for row in page("many").rows if row) == weak
    assert "It converged" in text and "without converging" in page("many").text


def test_unusual_rows_are_listed_with_the_cell_to_blame():
    wild, broken = page("curved").table("unusual")[:2]
    assert (wild[0], wild[2], wild[3]) == (f"<u>{WILD_ROW}", "f", "1,000,000,000,000")
    assert (broken[0], broken[2]) == (f"<u>{BROKEN_ROW}", "g")
    assert float(broken[3]) - float(broken[4]) == pytest.approx(2, abs=0.4)
    assert len(page("none").table("unusual")) == 10
    for row in page("none").table("unusual"):
        distance = float(row[5].split()[0])
        assert distance == 3 or ("no cell stands out" in row[2]) == (distance < 3)
    assert "no cell stands out" in page("none").text


def test_a_long_table_is_all_searched_but_few_rows_are_named_or_drawn():
    model, table = fitted("one")
    rows = pd.DataFrame(model.sample(100_000, 0), columns=table.columns)
    rows.iloc[87_654, 1] += 30
    asked, coloured = [], []

    def names(positions):
        assert (np.diff(positions) > 0).all()
        asked.extend(positions)
        return [f"line {row + 2}" for row in positions]

    def colours(positions):
        coloured.extend(positions)
        return [f"{row} " * 200 for row in positions]

    report = Page(render(model, rows, title="long", row_names=names, color=colours))
    assert report.table("unusual")[0][0] == "line 87656" and "1 row stands out" in report.text
    assert "Every row was searched" in report.text
    assert len(asked) <= 3010 and len(coloured) == 50_000 and len(report.html) < 1.5e6


def test_a_sample_says_so_and_the_users_style_neither_matters_nor_changes():
    model, table = fitted("none")
    plain = render(model, table, title="t", n_rows=5000)
    assert "5,000 rows" in plain and "Only a sample of 200 rows" in plain
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        assert render(model, table, title="t", n_rows=5000) == plain
        assert matplotlib.rcParams["font.size"] == 30


def test_empty_rows_and_a_wrong_length():
    model, table = fitted("none")
    assert Page(render(model, table[:3] * np.nan, title="t")).table("unusual") == []
    with pytest.raises(ValueError, match="row_names must"):
        render(model, table, title="t", row_names=["a"])


@given(st.floats(-1e300, 1e300, allow_subnormal=False), st.floats(1e-12, 1))
def test_a_number_shows_a_tenth_of_its_unit(value, share):
    unit = abs(value) * share
    shown = float(words.number(value, unit).replace(",", ""))
    assert abs(shown - value) <= min(unit / 10, abs(value) / 1000) + 1e-300


def test_ratings_and_censored_cells_are_shown_in_the_tables_words():
    model, table = fitted("mixed")
    table = table.copy()
    first, second = table["cause"].nlargest(2).index
    table.loc[first, "lead"], table.loc[second, "often"] = "<0.5", "Never"
    page = render(model, table, title="Visits")
    assert '>Never</td><td class="number">Always<' in page and ">&lt;0.5</td>" in page
    assert re.search(r">often</td><td>ordinal</td>\s*<td[^>]*><bdi>Sometimes<", page)


@pytest.mark.parametrize("kind", KINDS)
def test_technical_words_wait_for_the_last_section(kind):
    plain, technical = page(kind).html.split('<section id="technical">')
    assert not re.search(r"\bnats?\b|hidden unit|sweep|\bcosts?\b", Page(plain).text)
    assert "nats per row" in technical and "<section" not in technical


def test_holes_kinds_and_columns_set_aside_are_told():
    model, table = fitted("curved")
    holes = table.iloc[:, :8].isna()
    share, rows = holes.mean().mean(), holes.any(axis=1).sum()
    report = Page(render(model, table, title="t", set_aside={"id": "row ID", "<b>": "text"}))
    text = report.section("contents").text
    assert f"{holes.sum().sum()} cells are missing ({share:.1%}), in {rows} rows" in text
    assert (
        "1 row shows nothing" in text
        and "1 cell lay too far out" in text
        and "300 rows, 8 columns" in report.text
    )
    assert f"are {holes.sum().idxmax()} ({holes.mean().max():.1%} missing)" in text
    assert report.table("contents")[1:] == [
        ["Names the rows", "1", "id"], ["Text", "1", "<b>"], ["The same in every row", "1", "constant"],
        ["Empty", "1", "empty"],
    ]  # fmt: skip
    kinds = {row[0][:6]: row[2] for row in page("mixed").table("contents")}
    assert kinds == {"Measur": "cause, size, lead", "Counts": "visits", "Rating": "often", "Catego": "group"}
    assert "No cell is missing" in page("mixed").text and "No column was set aside" in page("mixed").text


def numbers(cells):
    return [float(x) for x in re.findall(r"-?[\d.]+", " ".join(cells).replace("\N{MINUS SIGN}", "-"))]


def test_the_loadings_and_correlations_are_the_models_under_its_names():
    model, table = named()
    report = Page(render(model, table, title="t", evidence=model.parallel_analysis(table)))
    assert len(report.table("loadings")) == 15
    for name, *cells in report.table("loadings"):
        pairs = np.column_stack([model.loadings_.loc[name], model.loadings_std_error_.loc[name]])
        expected = [*pairs.ravel(), model.communalities_[name], model.curvature_[name]]
        assert numbers(cells) == pytest.approx(expected, abs=0.005)
    shown = [x for row in report.table("correlations") for x in numbers(row[1:])]
    assert shown == pytest.approx(model.factor_correlation_.to_numpy()[np.tril_indices(3, -1)], abs=0.005)
    assert [row[0] for row in report.table("factors")] == [f"{name} major" for name in model.loadings_]
    assert set(model.loadings_) <= report.labels() and not re.search(r"factor[ _]\d", report.text)
    assert "Parallel analysis, the usual second opinion, also suggests 3." in report.text
    assert 'id="correlations"' not in page("curved").html


def test_of_a_wide_table_each_factors_leading_columns_are_in_the_loadings():
    model, shown = fitted("many")[0], [row[0] for row in page("many").table("loadings")]
    assert (
        set(model.loadings_.abs().idxmax()) <= set(shown) and f"the {len(shown)} of 500" in page("many").text
    )


def test_groups_are_compared_on_each_factor():
    model, table = named()
    scores, rng = model.transform(table), np.random.default_rng(0)
    left = scores[:, 2] - scores[:, :2] @ np.linalg.lstsq(scores[:, :2], scores[:, 2])[0]
    groups = pd.Series(np.where(left > 0, "up", "down"), name="sort").mask(np.arange(300) < 3)
    report = Page(render(model, table, title="t", color=groups))
    down, _, missing, _, clear = report.table("groups")
    own = scores[groups == "down"]
    margins = stats.t.ppf(0.975, len(own) - 1) * stats.sem(own)
    assert numbers(down[1:]) == pytest.approx(
        [len(own), *np.column_stack([own.mean(0), margins]).ravel()], abs=0.005
    )
    assert (
        missing[:2] == ["(missing)", "3"] and "±" not in "".join(missing) and clear[1:] == ["no", "no", "yes"]
    )
    assert re.search("of sort differ most on calm, .* highest in “up” and lowest in “down”", report.text)
    assert "do not differ clearly" in render(model, table, title="t", color=rng.choice(["a", "b", "c"], 300))
    assert "Too few rows share" in render(model, table, title="t", color=list(map(str, range(300))))


def test_a_number_is_cut_into_fifths_but_the_map_keeps_its_value():
    model, table = named()
    report = Page(render(model, table, title="t", color=np.arange(300)))
    assert [row[:2] for row in report.table("groups")[:5]] == [
        [f"{k} to {k + 59}", "60"] for k in range(0, 300, 60)
    ]
    data = json.loads(report.scripts[0])
    assert data["values"] == data["rows"] and data["codes"] == [int(row) // 60 for row in data["rows"]]


def test_rows_in_time_get_no_test_of_their_groups():
    wave = np.sin(np.arange(150) / 9)[:, None] + np.random.default_rng(0).normal(0, 0.2, (150, 3))
    table = pd.DataFrame(wave, columns=list("abc"))
    model = nlfa.NonlinearFactorAnalysis(1, time=True, random_state=0).fit(table)
    text = Page(render(model, table, title="t", color=np.arange(150) // 30)).section("groups").text
    assert "would be too sure" in text and "±" not in text and "Clear difference" not in text


def test_the_page_leads_with_the_major_factors_and_says_when_the_fit_is_poor():
    rng = np.random.default_rng(0)
    cells = rng.normal(rng.normal(size=(400, 2)).repeat(15, axis=1), 0.6)
    cells[:, :3] += 0.6 * rng.normal(size=(400, 1))
    X = pd.DataFrame(cells).add_prefix("x")
    good, poor = (
        render(nlfa.NonlinearFactorAnalysis(count, kinds="gaussian", random_state=0).fit(X), X, title="t")
        for count in (3, 1)
    )
    assert re.findall('<section id="(\\w+)"', good)[:3] == ["factors", "map", "loadings"]
    shown, folded = good.split('id="factors"')[1].split("</section>")[0].split("<details>")
    assert "factor 2" in shown and "factor 3" not in shown and "factor 3" in folded
    assert "The fit is poor" in poor.split('id="factors"')[0] and "The fit is poor" not in good
