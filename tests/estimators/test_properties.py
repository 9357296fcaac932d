"""For small tables of any shape, scale and pattern of holes, the result is finite or the error is clear."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import nlfa
from nlfa.table.scaling import Scaling

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")

COLUMNS = {
    "linear": lambda s, rng: s + 0.2 * rng.normal(size=len(s)),
    "curved": lambda s, rng: np.sin(2 * s) + 0.05 * rng.normal(size=len(s)),
    "noise-free": lambda s, rng: s,
    "noise": lambda s, rng: rng.normal(size=len(s)),
    "heavy tails": lambda s, rng: rng.standard_cauchy(len(s)) ** 3,
    "counts": lambda s, rng: rng.poisson(np.exp(s)),
    "yes or no": lambda s, rng: s > 0,
    "one event": lambda s, rng: s == s.max(),
    "wild": lambda s, rng: np.where(s == s.min(), 1e12, s),
    "constant": lambda s, rng: np.ones(len(s)),
    "empty": lambda s, rng: np.full(len(s), np.nan),
}
HOLES = {
    "none": lambda shape, rng: np.zeros(shape, bool),
    "few": lambda shape, rng: rng.random(shape) < 0.15,
    "most": lambda shape, rng: rng.random(shape) < 0.8,
    "whole rows": lambda shape, rng: np.broadcast_to(rng.random((shape[0], 1)) < 0.5, shape),
    "disjoint blocks": lambda shape, rng: np.indices(shape).sum(0) % 2 == 0,
    "one cell a row": lambda shape, rng: np.arange(shape[1]) != rng.integers(shape[1], size=(shape[0], 1)),
}
CLEAR_ERRORS = r"constant or empty|minimum of \d+ is required"


@st.composite
def tables(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    sources = rng.normal(size=(rng.choice([1, 2, 3, 5, 9, 17, 40, 70]), rng.integers(1, 4)))
    columns = []
    for kind in rng.choice(list(COLUMNS), rng.choice([1, 2, 3, 5, 8, 20])):
        column = COLUMNS[kind](sources[:, rng.integers(sources.shape[1])], rng)
        columns.append((column + rng.choice([0, 0, -3, 1e6])) * 10.0 ** rng.choice([0, 0, -8, 8, -200, 200]))
    table = np.column_stack(columns)
    if draw(st.booleans()):
        table = table[rng.integers(len(table), size=len(table))]  # repeated rows
    return np.where(HOLES[draw(st.sampled_from(list(HOLES)))](table.shape, rng), np.nan, table)


OPTIONS = st.fixed_dictionaries(
    {
        "n_components": st.sampled_from(["auto", "auto", 1, 3]),
        "noise": st.sampled_from(["gaussian", "student"]),
        "prior": st.sampled_from(["gaussian", "gaussian", "mixture", "independent"]),
    }
)


def fitted(model, table):
    """The fitted model, or None after a clear error that the table has earned."""
    if len(Scaling.of(table).used):
        return model.fit(table)
    with pytest.raises(ValueError, match=CLEAR_ERRORS):
        model.fit(table)
    return None


def answers(model, table):
    """Arrays with the table's columns, and the others."""
    posterior = model.posterior(table, covariance=True)
    by_column = [*model.impute(table, return_std=True), model.inverse_transform(posterior.mean)]
    by_column += [model.sample(3, 0), model.noise_std_]
    others = [*posterior, model.score_samples(table), model.components_, model.explained_variance_ratio_]
    return by_column, [*others, model.cost_, model.linear_cost_]


@settings(max_examples=80, phases=[Phase.generate])  # a smaller seed is no simpler a table
@given(tables(), OPTIONS)
def test_results_are_finite_and_survive_saving(tmp_path_factory, table, options):
    model = fitted(nlfa.NonlinearFactorAnalysis(**options, tol=1e-3, random_state=0), table)
    if model is None:
        return
    (by_column, others), seen = answers(model, table), ~np.isnan(table)
    for answer in by_column:
        assert np.isfinite(answer[..., seen.any(0)]).all() and np.isnan(answer[..., ~seen.any(0)]).all()
    assert all(np.isfinite(answer).all() for answer in others)
    assert_array_equal(by_column[0][seen], table[seen])
    assert options["n_components"] in ("auto", model.n_components_)

    path = tmp_path_factory.getbasetemp() / "property.nlfa"
    model.save(path)
    assert_equal(answers(nlfa.load(path), table), (by_column, others))


@settings(max_examples=200)
@given(tables())
def test_scaling_loses_no_ordinary_cell(table):
    scaling = Scaling.of(table)
    z = scaling.standardise(table)
    assert not np.isinf(z).any()
    if not len(scaling.used):
        return
    assert_allclose(np.nanmean(z, 0), 0, atol=1e-4)
    assert_allclose(np.nanstd(z, 0), 1, atol=1e-4)
    ordinary = ~np.isnan(table) & ~scaling.wild(table)
    allowed = 1e-4 * np.abs(scaling.scale) + 4 * scaling.slack + 1e-11 * np.abs(scaling.centre)
    assert (np.abs(scaling.restore(z) - table) <= allowed)[ordinary].all()


@settings(max_examples=200)
@given(st.lists(st.floats(-1e290, 1e290) | st.just(np.nan), min_size=1, max_size=12))
def test_any_floats_standardise_to_finite_numbers(cells):
    column = np.array(cells)[:, None]
    scaling = Scaling.of(column)
    z = scaling.standardise(column)
    if len(scaling.used):
        assert_array_equal(np.isfinite(z), ~np.isnan(column) & ~scaling.wild(column))
        assert np.nanmax(z) > np.nanmin(z)
