"""What all three estimators share: categories, Dask, model options and warnings."""

import io
import pickle

import dask
import dask.array
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.datasets import load_iris

import nlfa
from nlfa.estimators.progress import Progress
from nlfa.messages import ColumnWarning, ParameterError, WildCellWarning
from nlfa.report.page import render

IRIS = load_iris()
FLOWERS = pd.DataFrame(IRIS.data, columns=list("abcd")).assign(kind=IRIS.target_names[IRIS.target])
FLOWERS = FLOWERS.sample(frac=1, random_state=0, ignore_index=True)
HOLEY = FLOWERS.mask(np.random.default_rng(0).random(FLOWERS.shape) < 0.1)
KINDS = nlfa.NonlinearFactorAnalysis, nlfa.Imputer, nlfa.Monitor


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    with dask.config.set({"scheduler": "synchronous", "dataframe.convert-string": False}):
        yield


@pytest.fixture(scope="module")
def fitted():
    return [kind(random_state=0).fit(HOLEY) for kind in KINDS]


def test_a_factor_model_answers_in_a_categorys_levels(fitted):
    model = fitted[0]
    assert model.mean_.shape == model.noise_std_.shape == model.components_.shape[1:] == (5,)
    filled = model.impute(FLOWERS.assign(kind=None))
    assert (filled["kind"] == FLOWERS["kind"]).mean() > 0.85
    assert (model.inverse_transform(model.transform(FLOWERS))["kind"] == FLOWERS["kind"]).mean() > 0.95
    lengths = model.sample(1000, 0).groupby("kind", observed=True)["c"].mean()
    assert lengths["setosa"] < lengths["versicolor"] < lengths["virginica"]


def test_a_monitor_blames_and_corrects_a_wrong_level():
    monitor = nlfa.Monitor(random_state=0).fit(FLOWERS)
    wrong = FLOWERS[FLOWERS["kind"] == "setosa"].assign(kind="virginica")
    assert (monitor.predict(wrong) == -1).mean() > 0.9
    assert (monitor.contributions(wrong).argmax(1) == 4).mean() > 0.9
    assert (monitor.expected(wrong)["kind"] == "setosa").all()


def test_the_report_names_a_wrong_level(fitted):
    table = FLOWERS.copy()
    table.loc[(table["kind"] == "setosa").idxmax(), "kind"] = "virginica"
    assert '>virginica</td><td class="number">setosa<' in render(fitted[0], table, title="Flowers")


def test_the_schema_says_whose_each_model_column_is(fitted):
    for model in fitted:
        assert model._schema_.model_owners.tolist() == [0, 1, 2, 3, 4, 4, 4]
        assert model._schema_.is_indicator.tolist() == [False] * 4 + [True] * 3


def test_categories_survive_saving(fitted, tmp_path):
    for model, method in zip(fitted, ("impute", "transform", "expected"), strict=True):
        model.save(tmp_path / "model.nlfa", rows=True)
        assert_frame_equal(
            getattr(nlfa.load(tmp_path / "model.nlfa"), method)(HOLEY), getattr(model, method)(HOLEY)
        )


def test_a_dask_frame_with_text_gives_the_fit_and_answers_of_one_in_memory(fitted):
    lazy = dd.from_pandas(HOLEY, npartitions=3)
    model, imputer, monitor = (kind(random_state=0).fit(lazy) for kind in KINDS)
    assert_frame_equal(model.impute(lazy).compute(), fitted[0].impute(HOLEY))
    assert_frame_equal(imputer.transform(lazy).compute(), fitted[1].transform(HOLEY), atol=1e-4)
    assert_frame_equal(imputer.interval(lazy)[0].compute(), fitted[1].interval(HOLEY)[0], atol=1e-4)
    assert_allclose(
        imputer.probabilities(lazy)["kind"].compute(), fitted[1].probabilities(HOLEY)["kind"], atol=1e-4
    )
    drawn = imputer.draw(lazy, 2)[1]
    assert_frame_equal(drawn.compute().mask(HOLEY.isna()), HOLEY)
    assert_frame_equal(drawn.compute(), drawn.compute())
    assert_array_equal(monitor.predict(lazy).compute(), fitted[2].predict(HOLEY))
    assert_frame_equal(monitor.expected(lazy).compute(), fitted[2].expected(HOLEY))


def test_a_dask_array_is_filled_and_drawn_lazily():
    values = HOLEY[list("abcd")].to_numpy()
    lazy = dask.array.from_array(values, chunks=(60, 2))
    imputer = nlfa.Imputer(add_indicator=True, random_state=0).fit(lazy)
    assert_allclose(imputer.transform(lazy).compute(), imputer.transform(values), atol=1e-4)
    assert isinstance(draws := imputer.draw(lazy, 2), dask.array.Array)
    assert draws.compute().shape == (2, 150, 4)


def test_model_options_reach_the_imputer_and_the_monitor():
    imputer = nlfa.Imputer(n_components=2, noise="student", prior="gaussian", random_state=0).fit(HOLEY)
    assert max(member.net.n_factors for member in imputer._stream_.imputer.model.members) <= 2
    monitor = nlfa.Monitor(n_components=1, noise="student", prior="mixture", random_state=0).fit(HOLEY)
    assert monitor.n_components_ == 1
    assert monitor._monitor_.detector.inverter.net.prior.tag == "mixture"


@pytest.mark.parametrize("kind", KINDS)
def test_far_more_factors_than_columns_are_refused(kind):
    with pytest.raises(ParameterError, match="n_components must be at most 8"):
        kind(n_components=64).fit(IRIS.data)


def test_somewhat_more_factors_than_columns_get_a_warning():
    with pytest.warns(UserWarning, match="5 factors are more than the 4 columns"):
        nlfa.NonlinearFactorAnalysis(5, max_iter=20, random_state=0).fit(IRIS.data)


def test_factors_in_a_frame_are_taken_by_name():
    model = nlfa.NonlinearFactorAnalysis(2, random_state=0).set_output(transform="pandas")
    factors = model.fit_transform(IRIS.data)
    assert_array_equal(model.inverse_transform(factors.iloc[:, ::-1]), model.inverse_transform(factors))


def test_warnings_have_fields_and_point_at_the_caller():
    table = FLOWERS.assign(same=1.0)
    table.loc[7, "b"] = 1e9
    with pytest.warns(UserWarning) as caught:
        model = nlfa.NonlinearFactorAnalysis(1, random_state=0).fit(table)
    constant, wild = (pickle.loads(pickle.dumps(record.message)) for record in caught)
    assert (type(constant), constant.reason, constant.columns) == (ColumnWarning, "constant", ["'same'"])
    assert (type(wild), wild.cells) == (WildCellWarning, [(7, "'b'")])
    assert model.notes_ == [str(constant), str(wild)]
    assert caught[0].filename == __file__


def test_a_terminal_gets_a_progress_bar(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    with Progress(True) as progress:
        progress("Counting", 0.5)
    assert "Counting" in terminal.getvalue()
