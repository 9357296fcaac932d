"""The page promises that 1 ordinary row in 740 passes 3, and that 19 of 20 clean tables list no row."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import ndtri_exp

import nlfa
from benchmarks import unusual
from nlfa.monitoring.tail import Tail
from nlfa.plot._surprise import limit
from nlfa.report.page import render

CELLS = 12
NOISE_LEVELS = {  # each row's own noise variance, which the model's scale knows nothing of
    "equal": lambda rng, n: np.ones(n),
    "a little uneven": lambda rng, n: 10 / rng.chisquare(10, n),
    "very uneven": lambda rng, n: 4 / rng.chisquare(4, n),
    "log-normal": lambda rng, n: np.exp(0.5 * rng.normal(size=n)),
    "two sorts of row": lambda rng, n: rng.choice([0.6, 1.6], n),
}


def scores_of(distances, cells=CELLS):
    counts = np.full(len(distances), cells)
    tail = Tail.of_table(distances, counts)
    return -ndtri_exp(np.minimum(tail.scores(distances, counts), -1e-9))


@pytest.mark.parametrize("rows", [100, 3000])
def test_the_promise_holds_however_uneven_the_rows_noise_is(rows):
    rng, listing = np.random.default_rng(0), []
    for levels in NOISE_LEVELS.values():
        tables = [scores_of(rng.chisquare(CELLS, rows) * levels(rng, rows)) for _ in range(20)]
        due = 20 * rows * stats.norm.sf(3)
        assert (np.array(tables) > 3).sum() <= stats.poisson.ppf(0.99, due)
        listing += [scores.max() > limit(scores) for scores in tables]
    assert sum(listing) <= stats.binom.ppf(0.95, len(listing), 0.05)


def test_the_scale_is_not_merely_timid():
    rng = np.random.default_rng(0)
    scores = scores_of(rng.chisquare(CELLS, 200_000) * 6 / rng.chisquare(6, 200_000))
    assert [(scores > z).mean() / stats.norm.sf(z) for z in (1, 2, 3)] == pytest.approx([1, 1, 1], abs=0.15)


@pytest.mark.parametrize("planted", [1, 10, 50])
def test_abnormal_rows_do_not_hide_each_other(planted):
    distances = np.random.default_rng(0).chisquare(CELLS, 1000)
    distances[:planted] = np.linspace(80, 400, planted)
    scores = scores_of(distances)
    assert np.flatnonzero(scores > limit(scores)).tolist() == list(range(planted))


def test_order_is_kept_whatever_the_distances():
    raw = np.append(np.random.default_rng(0).chisquare(CELLS, 100), [400, 1e6, 1e24])
    assert np.argsort(scores_of(raw)).tolist() == np.argsort(raw).tolist()
    assert scores_of(raw[:10]) == pytest.approx(stats.norm.isf(stats.chi2.sf(raw[:10], CELLS)), abs=0.01)
    for cells in 1, 5000:
        assert (scores_of(np.zeros(100), cells) < 1).all()


@pytest.mark.parametrize("kind", unusual.TABLES)
def test_a_fitted_clean_table_keeps_the_promise(kind):
    X = unusual.TABLES[kind](0, 600)
    scores = nlfa.NonlinearFactorAnalysis(3, random_state=0).fit(X).surprise(X)
    assert (scores > 3).sum() <= 3 and scores.max() < limit(scores)


def test_the_page_lists_planted_rows_and_no_careless_ones():
    X = unusual.TABLES["uneven noise"](0, 1000).set_axis([f"row-{k}." for k in range(1000)])
    X.iloc[[5, 500, 900], [0, 1, 2]] += [25, -25, 25]
    model = nlfa.NonlinearFactorAnalysis(3, random_state=0, kinds="gaussian", noise="student").fit(X)
    section = render(model, X, title="t").split('id="unusual"')[1].split("<details>")[0]
    assert "3 rows stand out" in section
    assert [k for k, name in enumerate(X.index) if name in section] == [5, 500, 900]
