"""The page promises that 1 ordinary row in 740 passes 3, and that 19 of 20 clean tables list no row."""

import numpy as np
import pytest
from scipy import stats

import nlfa
from benchmarks import unusual
from nlfa.plot import _rarity
from nlfa.report.page import render

CELLS = 12
NOISE_LEVELS = {  # each row's own noise variance, which the model's scale knows nothing of
    "equal": lambda rng, n: np.ones(n),
    "a little uneven": lambda rng, n: 10 / rng.chisquare(10, n),
    "very uneven": lambda rng, n: 4 / rng.chisquare(4, n),
    "log-normal": lambda rng, n: np.exp(0.5 * rng.normal(size=n)),
    "two sorts of row": lambda rng, n: rng.choice([0.6, 1.6], n),
}


def model_scores(distances):
    return stats.norm.isf(np.maximum(stats.chi2.sf(distances, CELLS), 1e-300))


@pytest.mark.parametrize("rows", [100, 3000])
def test_the_promise_holds_however_uneven_the_rows_noise_is(rows):
    rng, listing = np.random.default_rng(0), []
    for levels in NOISE_LEVELS.values():
        tables = [
            _rarity.calibrated(model_scores(rng.chisquare(CELLS, rows) * levels(rng, rows)), CELLS)
            for _ in range(20)
        ]
        due = 20 * rows * stats.norm.sf(3)
        assert (np.array(tables) > 3).sum() <= stats.poisson.ppf(0.99, due)
        listing += [scores.max() > _rarity.limit(scores) for scores in tables]
    assert sum(listing) <= stats.binom.ppf(0.95, len(listing), 0.05)


def test_the_scale_is_not_merely_timid():
    rng = np.random.default_rng(0)
    scores = _rarity.calibrated(
        model_scores(rng.chisquare(CELLS, 200_000) * 6 / rng.chisquare(6, 200_000)), CELLS
    )
    assert [(scores > z).mean() / stats.norm.sf(z) for z in (1, 2, 3)] == pytest.approx([1, 1, 1], abs=0.15)


@pytest.mark.parametrize("planted", [1, 10, 50])
def test_abnormal_rows_do_not_hide_each_other(planted):
    distances = np.random.default_rng(0).chisquare(CELLS, 1000)
    distances[:planted] = np.linspace(80, 400, planted)
    scores = _rarity.calibrated(model_scores(distances), CELLS)
    assert np.flatnonzero(scores > _rarity.limit(scores)).tolist() == list(range(planted))


def test_order_and_blanks_are_kept_whatever_the_scores():
    raw = np.append(np.random.default_rng(0).normal(size=100), [np.nan, 40, 1e3, 1e12])
    scores = _rarity.calibrated(raw, CELLS)
    assert np.argsort(scores).tolist() == np.argsort(raw).tolist() and np.isnan(scores).sum() == 1
    assert _rarity.calibrated(raw[:10], CELLS).tolist() == raw[:10].tolist()
    for cells in 1, 5000:
        assert (_rarity.calibrated(np.zeros(100), cells) < 1).all()


@pytest.mark.parametrize("kind", unusual.TABLES)
def test_a_fitted_clean_table_keeps_the_promise(kind):
    X = unusual.TABLES[kind](0, 600)
    scores = _rarity.surprises(nlfa.NonlinearFactorAnalysis(3, random_state=0).fit(X), X)
    assert (scores > 3).sum() <= 3 and scores.max() < _rarity.limit(scores)


def test_the_page_lists_planted_rows_and_no_careless_ones():
    X = unusual.TABLES["uneven noise"](0, 1000).set_axis([f"row-{k}." for k in range(1000)])
    X.iloc[[5, 500, 900], [0, 1, 2]] += [25, -25, 25]
    model = nlfa.NonlinearFactorAnalysis(3, random_state=0, kinds="gaussian", noise="student").fit(X)
    assert (model.surprise(X) > 5).sum() > 6  # the model's own scale would list more
    section = render(model, X, title="t").split('id="unusual"')[1].split("<details>")[0]
    assert "3 rows stand out" in section
    assert [k for k, name in enumerate(X.index) if name in section] == [5, 500, 900]
