"""The report in a real browser: Chromium from PATH, opening only a local file."""

import functools
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from pictured import HOSTILE, fitted, named
from playwright.sync_api import sync_playwright

from nlfa.report.page import render

BROWSERS = "chromium", "chromium-browser", "google-chrome"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
MARKUP = [
    "</script><script>window.ran = 1</script>",
    "<!--<script>",
    "<img src=x onerror=window.ran=1>",
    "\u2028'\"`${1}",
]


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if program is None:
        give_up = pytest.fail if os.environ.get("NLFA_REQUIRE_BROWSER") else pytest.skip
        give_up(f"none of {', '.join(BROWSERS)} is on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page. Afterwards it must have asked for nothing else, and have had no error of any kind."""
    path, requests, errors, contexts = tmp_path / "report.html", [], [], []

    def opened(html, width=1100, **options):
        path.write_text(html, "utf-8")
        contexts.append(
            browser.new_context(viewport={"width": width, "height": 900}, offline=True, **options)
        )
        page = contexts[-1].new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda message: errors.append(message.text))
        page.on("dialog", lambda dialog: errors.append(dialog.message))
        page.goto(path.as_uri())
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not errors
    assert {url for url in requests if not url.startswith("data:")} == {path.as_uri()}


@functools.cache
def survey():
    """The model, its rows, their groups and the page. Row 7 has the first factor's highest score."""
    model, table = named()
    order = np.roll(np.argsort(-model.transform(table)[:, 0]), 7)
    table = table.iloc[order].reset_index(drop=True)
    groups = pd.Series(np.resize(MARKUP, len(table)), name=MARKUP[0])
    rows = [f"{MARKUP[2]} {row}" for row in table.index]
    return (
        model,
        table,
        groups,
        render(model, table, title=MARKUP[0], color=groups, row_names=rows, notes=MARKUP),
    )


def column(page, number):
    return page.locator(f"#loadings tbody td:nth-child({number + 1})").all_text_contents()


def dots(page):
    return np.array(
        page.locator(".dots circle").evaluate_all(
            "all => all.map(c => [c.cx.baseVal.value, c.cy.baseVal.value])"
        )
    )


def assert_mapped(page, scores):
    """The dots come in another order than the rows, and their pixels are a linear scale of the scores."""
    places = dots(page) * [1, -1]
    found = np.ptp(scores, axis=0) * (places - places.min(0)) / np.ptp(places, axis=0) + scores.min(0)
    assert len(found) == len(scores)
    assert np.abs(found[:, None] - scores).max(2).min(0).max() < 0.02


def test_a_heading_sorts_the_loadings_then_reverses_them_then_restores_them(visit):
    model, _, _, html = survey()
    page, loadings = visit(html), model.loadings_
    grouped, headings = column(page, 0), page.locator("#loadings th")
    by_size = loadings.iloc[:, 1].abs().sort_values(ascending=False).index.tolist()
    for expected, state in (by_size, "descending"), (by_size[::-1], "ascending"), (grouped, None):
        headings.nth(2).click()
        assert (column(page, 0), headings.nth(2).get_attribute("aria-sort")) == (expected, state)
    headings.nth(4).get_by_role("button").press("Enter")
    assert column(page, 0) == model.communalities_.sort_values(ascending=False).index.tolist()
    headings.nth(0).click()
    assert column(page, 0)[-14:] == sorted(loadings.index)[-14:] and page.locator("[aria-sort]").count() == 1
    shown = [float(cell.split()[0].replace("\N{MINUS SIGN}", "-")) for cell in column(page, 1)]
    np.testing.assert_allclose(shown, loadings.loc[column(page, 0)].iloc[:, 0], atol=0.005)


def test_errors_and_small_loadings_can_be_hidden(visit):
    model, _, _, html = survey()
    page = visit(html)
    assert page.locator("#loadings td small:visible").count() == model.loadings_.size
    page.get_by_label("Standard errors").uncheck()
    page.get_by_label("Loadings below 0.3").uncheck()
    assert page.locator("#loadings td small:visible").count() == 0
    assert (
        page.locator("#loadings td span:visible").count()
        == (model.loadings_.abs().round(2) >= 0.3).sum().sum()
        < 25
    )


def test_the_reader_chooses_the_maps_factors(visit):
    model, table, _, html = survey()
    page, scores, names = visit(html), model.transform(table), model.get_feature_names_out()
    assert_mapped(page, scores[:, [0, 1]])
    for choice, factor, pair in (
        ("#map-up", 2, [0, 2]),
        ("#map-across", 1, [1, 2]),
        ("#map-across", 2, [2, 1]),
    ):
        page.select_option(choice, index=factor)
        assert_mapped(page, scores[:, pair])
        assert page.locator("#map .axis").all_text_contents() == names[pair].tolist()
    assert page.input_value("#map-up") == "1"


def test_pointing_at_a_dot_names_its_row_and_so_do_the_keys(visit):
    model, table, groups, html = survey()
    page, (mean, std, _) = visit(html), model.posterior(table)
    tip = page.locator("#map-tip")
    assert tip.is_hidden()
    page.locator(".dots circle").nth(int(dots(page)[:, 0].argmax())).hover()
    lines = tip.locator("> *").all_text_contents()
    assert lines[:2] == [f"{MARKUP[2]} 7", f"{MARKUP[0]}: {groups[7]}"] and tip.is_visible()
    assert lines[2] == f"{model.get_feature_names_out()[0]}: {mean[7, 0]:.2f} ± {std[7, 0]:.2f}"
    page.mouse.move(0, 0)
    assert tip.is_hidden()
    for row in 7, 8:
        page.locator("#map svg").press("ArrowLeft")
        assert tip.locator("strong").text_content() == f"{MARKUP[2]} {row}"


def test_a_group_can_be_hidden(visit):
    _, table, groups, html = survey()
    page = visit(html)
    buttons = page.locator("#map-legend button")
    assert buttons.all_text_contents() == sorted(MARKUP)
    buttons.first.click()
    assert len(dots(page)) == (groups != min(MARKUP)).sum()
    buttons.first.click()
    assert len(dots(page)) == len(table)


def test_markup_in_names_stays_text(visit):
    page = visit(survey()[3])
    page.locator("#map svg").press("ArrowUp")
    assert page.evaluate("window.ran") is None and page.locator("script").count() == 2
    assert page.locator("img:not([src^='data:'])").count() == 0
    assert page.title() == f"{MARKUP[0]}: hidden factors" and HOSTILE[3] in column(page, 0)
    assert page.locator("#map-across option").all_text_contents() == [HOSTILE[0], HOSTILE[1], "calm"]
    assert page.locator(".warnings li").all_text_contents() == MARKUP


@pytest.mark.parametrize("kind", ["none", "one", "curved", "many", "mixed"])
def test_any_page_draws_and_fits_a_telephone(visit, kind):
    model, table = fitted(kind)
    page = visit(render(model, table, title="t" * 90, color=np.arange(len(table)) / 7), width=375)
    assert len(dots(page)) == len(table) * bool(model.n_components_)
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.locator("#map-axes").is_visible() == (model.n_components_ > 1)


def test_without_scripts_the_map_is_a_picture_and_no_control_is_dead(visit):
    page = visit(survey()[3], java_script_enabled=False)
    assert page.locator("#map img").is_visible() and len(column(page, 0)) == 15
    assert page.locator("select:visible, input:visible, button:visible").count() == 0
