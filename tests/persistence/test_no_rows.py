"""A default file and a sample hold no training value, and a file without them still answers well."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from commands import refusal, saved, succeeds
from scipy.signal import lfilter
from scipy.spatial.distance import cdist

import nlfa
from nlfa import Imputer, Monitor, NonlinearFactorAnalysis

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


def people(rows, seed):
    rng = np.random.default_rng(seed)
    s, t = lfilter([0.6], [1, -0.8], rng.normal(size=(2, rows)))
    female = rng.random(rows) < 0.3
    age = 40 + 12 * rng.normal(size=rows) + 10 * female
    cells = [s + age / 20, np.tanh(2 * s) + t, np.hypot(1, 2 * t), np.sin(2 * s) * t, s - t + female]
    frame = pd.DataFrame(rng.normal(cells, 0.05).T, columns=list("abcde"))
    return frame.assign(income=np.exp(rng.normal(s, 0.2)), age=age, sex=np.where(female, "f", "m"))


def numbers_in(path):
    def walked(node):
        if isinstance(node, dict | list):
            return [x for part in (node.values() if isinstance(node, dict) else node) for x in walked(part)]
        return [node] if isinstance(node, float) else []

    with np.load(path) as file:
        arrays = [file[name].ravel() for name in file.files if name != "metadata.json"]
    found = np.concatenate([*arrays, walked(json.loads(zipfile.ZipFile(path).read("metadata.json")))])
    return np.unique(found[np.isfinite(found)])


def matches(numbers, rows, model):
    """How many training cells are among the numbers, as they are or standardised."""
    cells = rows.select_dtypes("number")
    z = model._schema_.standardise(model._read(rows).codes)[:, ~model._schema_.is_indicator]
    wanted = np.concatenate([cells.to_numpy().ravel(), z.ravel()])
    places = np.searchsorted(numbers, wanted).clip(1, len(numbers) - 1)
    return np.count_nonzero(np.minimum(*(np.abs(numbers[places - k] - wanted) for k in (0, 1))) < 1e-12)


COVARIATES = {"covariates": ["age", "sex"], "n_components": 2, "random_state": 0}
MODELS = {
    "factors": lambda rows: NonlinearFactorAnalysis(**COVARIATES).fit(rows),
    "young factors": lambda rows: NonlinearFactorAnalysis(**COVARIATES).partial_fit(rows),
    "factors in time": lambda rows: NonlinearFactorAnalysis(time=True, **COVARIATES).fit(rows),
    "imputer": lambda rows: Imputer(**COVARIATES).fit(rows[:120]).partial_fit(rows[120:]),
    "imputer in time": lambda rows: Imputer(time=True, **COVARIATES).fit(rows),
    "monitor": lambda rows: Monitor(**COVARIATES).fit(rows[:200]).partial_fit(rows[200:]),
    "monitor in time": lambda rows: Monitor(time=True, **COVARIATES).fit(rows[:250]).advance(rows[250:]),
}


@pytest.mark.usefixtures("short_search")
@pytest.mark.parametrize("name", MODELS)
def test_no_array_of_a_default_file_holds_a_training_value(name, tmp_path):
    rows = people(300, 0)
    model = MODELS[name](rows)
    held = model.holds_rows_
    model.save(tmp_path / "shared.nlfa")
    model.save(tmp_path / "exact.nlfa", rows=True)
    assert matches(numbers_in(tmp_path / "shared.nlfa"), rows, model) == 0
    assert (matches(numbers_in(tmp_path / "exact.nlfa"), rows, model) > 100) == held == model.holds_rows_
    assert "holds no training rows" in succeeds("info", tmp_path / "shared.nlfa").out
    assert ("holds training rows" in succeeds("info", tmp_path / "exact.nlfa").out) == held
    if isinstance(model, NonlinearFactorAnalysis):
        sample = model.sample(3000, 0)
        assert matches(np.unique(sample.select_dtypes("number")), rows, model) == 0
        assert (sample["sex"] == "f").mean() == pytest.approx(0.3, abs=0.08)
        ages = sample.groupby("sex", observed=True)["age"].mean() - rows.groupby("sex")["age"].mean()
        assert ages.abs().max() < 3 and sample["age"].std() == pytest.approx(rows["age"].std(), rel=0.15)


def test_no_training_row_can_be_read_back_from_the_starting_points(tmp_path):
    rows = people(200, 0).drop(columns=["age", "sex", "income"])
    model = NonlinearFactorAnalysis(3, random_state=0).fit(rows)
    model.save(tmp_path / "model.nlfa")
    starts = np.load(tmp_path / "model.nlfa")["starts/factors"]
    decoded = model.inverse_transform(model._result_.model.axes.outward(starts))
    own, others = (np.median(cdist(each, decoded).min(1)) for each in (rows, people(200, 1)[list("abcde")]))
    assert len(starts) > 100 and own > 0.7 * others


def test_a_loaded_imputer_is_calibrated_and_nearly_as_accurate(tmp_path):
    imputer, truth = Imputer(random_state=0).fit(people(800, 0).iloc[:, :6]), people(1500, 1).iloc[:, :6]
    imputer.save(tmp_path / "imputer.nlfa")
    loaded, holes = nlfa.load(tmp_path / "imputer.nlfa"), np.random.default_rng(0).random(truth.shape) < 0.15
    own, shared = (
        np.abs(each.transform(truth.mask(holes)) - truth).mean().mean() for each in (imputer, loaded)
    )
    low, high = loaded.interval(truth.mask(holes))
    assert shared < 1.1 * own and 0.86 < ((low <= truth) & (truth <= high)).to_numpy()[holes].mean() < 0.96


def test_a_stream_without_its_rows_says_so_and_is_not_replaced_by_a_few(tmp_path):
    rows = people(900, 0).iloc[:, :5]
    for model in NonlinearFactorAnalysis(2, random_state=0), Monitor(time=True, random_state=0):
        model.partial_fit(rows[:400]).save(tmp_path / "model.nlfa")
        loaded, before = nlfa.load(tmp_path / "model.nlfa"), model.score_samples(rows[600:]).mean()
        with pytest.warns(UserWarning, match="saved without its 400 rows.*rows=True"):
            loaded.partial_fit(rows[400:430])
        assert loaded.score_samples(rows[600:]).mean() == pytest.approx(before, abs=0.3)
        loaded.partial_fit(rows[430:850]).save(tmp_path / "model.nlfa")
        with pytest.warns(UserWarning, match="saved without its 450 rows"):
            nlfa.load(tmp_path / "model.nlfa").partial_fit(rows[850:])


def test_the_shell_keeps_rows_only_on_request(tmp_path):
    rows = people(200, 0).iloc[:, :3].assign(step=range(200))
    path, model = saved(rows, tmp_path / "log.csv"), tmp_path / "out" / "monitor.nlfa"
    succeeds("monitor", path, path, "--time", "step", "--out", model.parent, "--keep-rows")
    assert nlfa.load(model).holds_rows_
    assert "--keep-rows" in refusal(
        "monitor", "--model", model, path, "--out", tmp_path / "again", "--keep-rows"
    )
