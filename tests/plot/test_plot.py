import copy
import io

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import EllipseCollection, LineCollection, PathCollection
from matplotlib.figure import Figure
from pictured import BROKEN_ROW, EMPTY_ROW, HOSTILE, KINDS, WILD_ROW, fitted, named
from scipy import stats
from sklearn.exceptions import NotFittedError

import nlfa
from benchmarks import problems
from nlfa import plot
from nlfa.plot import _groups, _style, _surprise

pytestmark = pytest.mark.filterwarnings("ignore:Glyph", "ignore:Wild cells")

OF_A_MODEL = plot.cost, plot.curves, plot.loadings, plot.signal, plot.strengths
OF_ROWS = plot.factor_map, plot.unusual_rows


def axes():
    return FigureCanvasAgg(Figure(figsize=(7, 6))).figure.add_subplot()


def texts(labels):
    return [label.get_text() for label in labels]


def collection(ax, kind):
    (found,) = (item for item in ax.collections if isinstance(item, kind))
    return found


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("function", OF_A_MODEL + OF_ROWS)
def test_each_plot_draws_on_the_given_axes_and_no_labels_overlap(function, kind):
    (model, table), ax = fitted(kind), axes()
    assert function(model, *[table] * (function in OF_ROWS), ax=ax) is ax
    ax.figure.draw_without_rendering()  # fails if a name is read as mathematics
    for labels in ax.get_xticklabels(), ax.get_yticklabels():
        boxes = [label.get_window_extent() for label in labels]
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    if kind == "none" and function not in (plot.cost, plot.signal, plot.unusual_rows):
        assert texts(ax.texts) == ["No factors were found"]


def test_without_axes_a_new_figure_is_made():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    matplotlib.use("agg")
    ax = plot.strengths(fitted("one")[0])
    assert ax.figure is pyplot.gcf()
    pyplot.close(ax.figure)


def test_strengths_are_the_models_and_weak_ones_are_hatched():
    model = fitted("many")[0]
    bars = plot.strengths(model, axes()).patches
    np.testing.assert_allclose([bar.get_height() for bar in bars], model.explained_variance_ratio_)
    assert [bool(bar.get_hatch()) for bar in bars] == model.weak_factors_.tolist()
    assert 0 < model.weak_factors_.sum() < 20


def test_a_linear_models_curves_have_its_loadings_as_slopes():
    model = fitted("one")[0]
    assert model.n_hidden_ == 0
    columns = [HOSTILE[2], 1]
    heat, lines = plot.loadings(model, columns, axes()), plot.curves(model, columns, axes())
    loadings = (model.components_ / model.scale_)[0, [2, 1]]
    np.testing.assert_allclose(heat.collections[0].get_array().ravel(), loadings)
    assert texts(heat.get_yticklabels()) == texts(lines.get_yticklabels()) == [HOSTILE[2], HOSTILE[1]]
    rises = np.array([line[0, 1] - line[-1, 1] for line in collection(lines, LineCollection).get_segments()])
    assert lines.yaxis_inverted()
    np.testing.assert_allclose(rises / np.abs(rises).max(), loadings / np.abs(loadings).max())


def test_of_many_columns_each_factors_leading_one_is_shown():
    model = fitted("many")[0]
    shown = texts(plot.loadings(model, ax=axes()).get_yticklabels())
    leaders = model.feature_names_in_[np.abs(model.components_ / model.scale_).argmax(1)]
    assert len(shown) == 30 and set(leaders) <= set(shown)


def test_the_maps_ellipses_are_the_posterior():
    model, table = fitted("curved")
    row = table[:1].assign(f=np.nan, g=np.nan, h=np.nan)
    mean, _, cov = model.posterior(row, covariance=True)
    ax = plot.factor_map(model, row, factors=(1, 0), ax=axes())
    np.testing.assert_allclose(collection(ax, PathCollection).get_offsets(), mean[:, ::-1])
    ellipse = collection(ax, EllipseCollection)
    cos, sin = np.cos(np.radians(ellipse.get_angles()[0])), np.sin(np.radians(ellipse.get_angles()[0]))
    radii = np.array([[cos, -sin], [sin, cos]]) * [ellipse.get_widths()[0], ellipse.get_heights()[0]] / 2
    np.testing.assert_allclose(radii @ radii.T, cov[0, ::-1, ::-1])


def test_each_row_gets_its_own_colour_whatever_the_index():
    model, table = fitted("curved")
    signs = np.where(model.transform(table)[:, 0] > 0, "$a_{$", "_hidden")
    ax = plot.factor_map(model, table, pd.Series(signs, index=table.index[::-1], name="$b^{$"), ax=axes())
    ax.figure.draw_without_rendering()
    assert texts(ax.get_legend().get_texts()) == ["$a_{$", "_hidden"]
    right, left = (dots.get_offsets()[:, 0] for dots in ax.collections if isinstance(dots, PathCollection))
    assert left.max() <= 0 < right.min() and len(left) + len(right) == len(table)


@pytest.mark.parametrize(
    "color",
    [
        np.arange(200.0),
        [np.inf, np.nan, *range(198)],
        pd.array([None, *range(199)], "Int64"),
        pd.date_range("2020", periods=200, tz="UTC"),
        pd.Categorical(["a", None] * 100),
        [f"name {k}" for k in range(200)],
        [1, "a", None, 2.5] * 50,
        [True, False] * 100,
        [np.nan] * 200,
    ],
)
def test_any_kind_of_colour_keeps_every_row(color):
    ax = plot.factor_map(*fitted("one"), color, ax=axes())
    ax.figure.savefig(io.BytesIO(), format="svg")
    assert sum(len(dots.get_offsets()) for dots in ax.collections if isinstance(dots, PathCollection)) == 200
    assert ax.child_axes or len(ax.get_legend().get_texts()) <= 11


@pytest.mark.parametrize("share", [0, 0.5])
def test_surprise_is_standard_normal_with_or_without_holes(share):
    model = fitted("curved")[0]
    rows = pd.DataFrame(problems.hide(model.sample(2000, 0), 0, share)[0], columns=model.feature_names_in_)
    scores = model.surprise(rows)
    assert stats.kstest(scores[~np.isnan(scores)], "norm").statistic < 0.12


def test_unusual_rows_are_found_and_explained():
    model, table = fitted("curved")
    table = table.copy()
    table.loc[99, "constant"] = 5.1
    scores = model.surprise(table)
    assert np.isnan(scores[EMPTY_ROW])
    assert set(_surprise.most_unusual(scores)[:3]) == {WILD_ROW, BROKEN_ROW, 99}
    wild, broken, moved = _surprise.reasons(model, table, np.array([WILD_ROW, BROKEN_ROW, 99]))
    assert table.columns[[wild.column, broken.column, moved.column]].tolist() == ["f", "g", "constant"]
    assert broken.observed - broken.expected == pytest.approx(2, abs=0.4) and moved.expected == 5


def test_a_long_table_is_thinned_but_keeps_its_peaks():
    model, table = fitted("one")
    rows = pd.DataFrame(model.sample(50_000, 0), columns=table.columns).rename(index="$r_{{{}$".format)
    rows.iloc[31_234, 0] += 9
    ax = plot.unusual_rows(model, rows, axes())
    ax.figure.draw_without_rendering()
    assert len(ax.lines[0].get_xdata()) <= 1500 and ax.lines[1].get_xdata()[0] == 31_234
    assert ax.texts[0].get_text() == "$r_{31234$"
    assert len(collection(plot.factor_map(model, rows, ax=axes()), PathCollection).get_offsets()) == 3000


@settings(max_examples=15)
@given(st.sampled_from([0, 1, 50, 1501, 10**6]), st.sampled_from([6, 1e3, 1e12]), st.integers(0, 999))
def test_a_control_chart_shows_every_lone_alarm(rows, height, seed):
    rng = np.random.default_rng(seed)
    scores = -4 * rng.random(rows)
    alarms = np.arange(rng.integers(max(rows, 1)), rows, 5000)
    scores[alarms] = -height
    ax = plot.control_chart(scores, -5, axes())
    np.testing.assert_array_equal(ax.lines[1].get_xdata(), alarms)
    assert len(ax.lines[0].get_xdata()) <= 1500
    assert ax.get_ylim()[0] < 5 < ax.get_ylim()[1] and ax.get_ylim()[1] > height * bool(rows)
    assert ax.get_legend().get_texts()[0].get_text().startswith(f"{len(alarms)} alarm")


@given(st.text("a $\n\t\x00\u202e温"))
def test_any_name_becomes_one_short_printable_line(name):
    label = _style.label(name)
    assert label.isprintable() and len(label) <= _style.LONGEST_LABEL


def test_bad_arguments_are_named():
    model, table = fitted("curved")
    for function in OF_A_MODEL:
        with pytest.raises(NotFittedError):
            function(nlfa.NonlinearFactorAnalysis(), ax=axes())
    with pytest.raises(ValueError, match="columns must"):
        plot.loadings(model, ["nowhere"], axes())
    with pytest.raises(ValueError, match="factors must"):
        plot.factor_map(model, table, factors=(1, 2), ax=axes())
    with pytest.raises(ValueError, match="color must"):
        plot.factor_map(model, table, [1, 2], ax=axes())
    with pytest.raises(ValueError, match="scores must"):
        plot.control_chart(table, 0, axes())


def test_a_rating_is_drawn_by_its_rank_and_a_category_by_the_chance_of_a_named_level():
    model, _ = fitted("mixed")
    ax = nlfa.plot.curves(model, ["cause", "often", "group"])
    assert [name.get_text() for name in ax.get_yticklabels()] == ["cause", "often", "group = <img src=x>"]
    steps = np.diff([line[:, 1] for line in ax.collections[1].get_segments()])
    assert (steps * steps[0] >= 0).all()
    assert (steps[:, 5:11] != 0).all()  # the likeliest level would move in jumps


def test_a_polars_frame_with_words_is_mapped():
    model, table = fitted("mixed")
    ax = nlfa.plot.factor_map(model, pl.from_pandas(table.assign(lead=table["lead"].astype(str))))
    assert len(ax.collections[-1].get_offsets()) == len(table)


def test_names_and_signs_follow_into_every_plot():
    model, table = named()
    names = model.get_feature_names_out().tolist()
    for function in plot.strengths, plot.loadings, plot.curves:
        ax = function(model, ax=axes())
        ax.figure.draw_without_rendering()
        assert texts(ax.get_xticklabels()) == names
    flipped = copy.deepcopy(model).name_factors({}, flip=[1])
    before, after = (plot.factor_map(each, table, ax=axes()) for each in (model, flipped))
    after.figure.draw_without_rendering()
    assert [after.get_xlabel(), after.get_ylabel()] == names[:2]
    np.testing.assert_allclose(
        collection(after, PathCollection).get_offsets() * [1, -1],
        collection(before, PathCollection).get_offsets(),
    )


def test_the_groups_plot_shows_each_groups_means():
    model, table = named()
    labels = pd.Series(np.resize(HOSTILE[:2], len(table)))
    ax = plot.groups(model, table, labels, axes())
    ax.figure.draw_without_rendering()
    means = pd.DataFrame(model.transform(table)).groupby(labels).mean()
    np.testing.assert_allclose([line.get_xdata() for line in ax.lines[:2]], means)
    assert texts(ax.get_legend().get_texts()) == means.index.tolist()
    with pytest.raises(ValueError, match="color must"):
        plot.groups(model, table, [1], axes())


@pytest.mark.parametrize(
    ("values", "names"),
    [
        ([np.inf, np.nan, *range(15)], ["0 to 2", "3 to 5", "6 to 8", "9 to 11", "12 to 14", "(missing)"]),
        (pd.array([None, *[0] * 88, *range(1, 13)], "Int64"), ["0", "1 to 12", "(missing)"]),
        (
            pd.date_range("2020", periods=15, tz="UTC")[:11].repeat([99, *[1] * 10]),
            ["2020-01-01", "2020-01-02 to 2020-01-11"],
        ),
        (pd.Categorical(["low", "high"], ["low", "mid", "high"]), ["low", "high"]),
        ([*"abcdefghij" * 2, "k", "l"], [*"abcdefghij", "2 others"]),
        ([np.nan] * 3, ["(missing)"]),
    ],
)
def test_any_values_become_groups(values, names):
    groups = _groups.Groups.of(pd.Series(values))
    assert groups.names == names and set(groups.codes) == set(range(len(groups.colours)))


def test_equal_groups_seldom_differ_clearly_even_with_unequal_sizes_and_spreads():
    rng, groups = np.random.default_rng(0), _groups.Groups.of(pd.Series([0] * 15 + [1] * 200 + [2] * 60))
    spreads = np.array([3, 1, 1])[groups.codes, None]
    false = [
        _groups.Comparison.of(spreads * rng.normal(size=(275, 4)), groups).clear.any() for _ in range(400)
    ]
    assert 0.02 < np.mean(false) < 0.08


def test_the_evidence_for_the_count_is_drawn():
    evidence = pd.DataFrame(
        {"eigenvalue": [3, 1, 0.5], "parallel_eigenvalue": [1.2, 1.1, 1], "cost": [9, 7, np.nan]}, [1, 2, 3]
    )
    own, chance = plot.count_evidence(evidence, ax=axes()).lines
    assert own.get_ydata().tolist() == [3, 1, 0.5] and chance.get_ydata().tolist() == [1.2, 1.1, 1]
    assert plot.count_evidence(evidence, "cost", axes()).lines[1].get_xydata().tolist() == [[2, 7]]
    with pytest.raises(ValueError, match="measure must be one of eigenvalue, cost"):
        plot.count_evidence(evidence, "held_out_error", axes())
