"""Forecasts go by the stamps that they are given, and say when they have none to go by."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import ColumnTransformer

import nlfa
from nlfa import NonlinearFactorAnalysis
from nlfa.plot._surprise import reasons

HOURS = pd.date_range("2024-01-01", periods=406, freq="h")


def log():
    rng = np.random.default_rng(0)
    day, load = np.sin(2 * np.pi * np.arange(406) / 24), rng.normal(size=406)
    cells = rng.normal([day, 2 * day + load], 0.1).T
    return pd.DataFrame(cells, columns=["air", "flow"]).assign(load=load, stamp=HOURS)


@pytest.fixture(scope="module")
def model():
    return NonlinearFactorAnalysis(1, time="stamp", covariates=["load"], random_state=0).fit(log()[:400])


def test_future_covariates_go_by_their_stamps(model):
    past, future = log()[:400], log()[400:]
    plain = model.forecast(past, 6, covariates={"load": future["load"]}).mean
    shuffled = log()[390:].sample(frac=1, random_state=0)
    for given in (
        shuffled,
        shuffled.set_index("stamp"),
        shuffled.set_index("stamp")["load"],
        pl.from_pandas(shuffled),
    ):
        pd.testing.assert_frame_equal(model.forecast(past, 6, covariates=given).mean, plain)
    with pytest.warns(UserWarning, match="lack 1 of the stamps, such as 2024-01-17 18:00"):
        assert model.forecast(past, 6, covariates=future.drop(402)).mean["load"].isna().sum() == 1
    with pytest.raises(ValueError, match="none of the stamps to forecast"):
        model.forecast(past, 6, covariates=past[:6])


@pytest.mark.parametrize("first", [0, 7, 333, 389])
def test_a_past_without_stamps_finds_its_place_in_the_cycle(model, first):
    found = model.forecast(log()[first:400].drop(columns="stamp"), 6, covariates=log()[400:][["load"]]).mean
    assert_allclose(found["air"], log()["air"][400:], atol=0.35)
    assert list(found.index) == list(range(400, 406))


def test_a_past_that_cannot_show_its_place_is_refused(model):
    with pytest.raises(ValueError, match="2 rows do not show where in the cycle"):
        model.forecast(log()[398:400].drop(columns="stamp"), 6, covariates={"load": 0})


def test_a_series_of_weekdays_goes_on_on_monday_also_once_it_is_saved(tmp_path):
    days = pd.bdate_range("2024-01-01", periods=105)
    sales = np.random.default_rng(0).normal(np.resize([5, 1, 2, 3, 9], 105), 0.2)
    frame = pl.DataFrame({"day": days.date.tolist(), "sales": sales})
    NonlinearFactorAnalysis(time="day", random_state=0).fit(frame[:100]).save(tmp_path / "model.nlfa")
    model = nlfa.load(tmp_path / "model.nlfa")
    found = model.forecast(frame[:100], 5).mean
    assert found.schema["day"] == pl.Date and found["day"][0] == datetime.date(2024, 5, 20)
    assert_allclose(found["sales"], [5, 1, 2, 3, 9], atol=0.4)
    assert model.periods_.tolist() == [5] and not model.notes_


def test_a_column_transformer_names_the_factors():
    step = NonlinearFactorAnalysis(1, time="stamp", random_state=0)
    transformer = ColumnTransformer([("log", step, ["stamp", "air", "flow"])]).fit(log()[:100])
    assert transformer.get_feature_names_out().tolist() == ["log__factor_1"]


def test_the_report_blames_a_cell_by_its_past(model):
    rows = log()[["stamp", "air", "flow", "load"]]
    rows.loc[306, "air"] = 0.5  # normal at another hour
    (reason,) = reasons(model, rows, np.array([306]))
    assert (reason.column, reason.observed) == (0, 0.5) and reason.expected == pytest.approx(-1, abs=0.3)
