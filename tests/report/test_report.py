import base64
import functools
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictured import BROKEN_ROW, HOSTILE, KINDS, WILD_ROW, fitted

from nlfa.report import words
from nlfa.report.page import render

SVG = "{http://www.w3.org/2000/svg}"


class Page(HTMLParser):
    """What a browser would make of the report: its text, elements, table rows and pictures."""

    def __init__(self, html):
        super().__init__()
        self.html, self.text, self.tags, self.rows, self.pictures = html, "", set(), [], []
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
    assert not report.tags & {"script", "link", "b", "i", "u"}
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
    wild, broken = page("curved").rows[-10:-8]
    assert (wild[0], wild[2], wild[3]) == (f"<u>{WILD_ROW}", "f", "1,000,000,000,000")
    assert (broken[0], broken[2]) == (f"<u>{BROKEN_ROW}", "g")
    assert float(broken[3]) - float(broken[4]) == pytest.approx(2, abs=0.4)
    for row in page("none").rows[-10:]:
        distance = float(row[5].split()[0])
        assert distance == 3 or ("no cell stands out" in row[2]) == (distance < 3)
    assert "no cell stands out" in page("none").text


def test_a_long_table_is_all_searched_but_few_rows_are_named_or_drawn():
    model, table = fitted("one")
    rows = pd.DataFrame(model.sample(100_000, 0), columns=table.columns)
    rows.iloc[87_654, 1] += 30
    asked = []

    def names(positions):
        assert (np.diff(positions) > 0).all()
        asked.extend(positions)
        return [f"line {row + 2}" for row in positions]

    report = Page(render(model, rows, title="long", row_names=names, color=names))
    assert report.rows[-10][0] == "line 87656" and "Every row was searched" in report.text
    assert len(asked) == 3010 and len(report.html) < 1.5e6


def test_a_sample_says_so_and_the_users_style_neither_matters_nor_changes():
    model, table = fitted("none")
    plain = render(model, table, title="t", n_rows=5000)
    assert "5,000 rows" in plain and "Only a sample of 200 rows" in plain
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        assert render(model, table, title="t", n_rows=5000) == plain
        assert matplotlib.rcParams["font.size"] == 30


def test_empty_rows_and_a_wrong_length():
    model, table = fitted("none")
    assert Page(render(model, table[:3] * np.nan, title="t")).rows[-1] == []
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
