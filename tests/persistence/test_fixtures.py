"""A model that any release saved opens, whole, in this one."""

import json
import re

import numpy as np
import pytest
from commands import succeeds
from fixtures import make
from numpy.testing import assert_allclose

import nlfa

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")

FILES = sorted(make.FOLDER.glob("version-*/*.nlfa"))
# These were from the static fit of a model in time, or from one Gaussian in place of a mixture.
WRONG = dict.fromkeys(("clusters", "sources"), ("surprise", "contributions", "expected"))
WRONG["timed"] = "scores", *WRONG["clusters"]
each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")


def opened(path):
    model = nlfa.load(path)
    rows = make.new_rows(model, path.parent)
    expected, further = json.loads(path.with_suffix(".json").read_text()), path.with_name("further.json")
    if further.exists():
        expected["answers"] |= json.loads(further.read_text())[path.stem]
    return model, rows, expected


def test_every_version_has_a_file_of_every_estimator():
    found = {(path.parent.name, type(nlfa.load(path)).__name__) for path in FILES}
    versions = {"version-1", *(folder.name for folder in make.FOLDER.glob("version-*"))}
    assert found == {
        (v, kind) for v in versions for kind in ("NonlinearFactorAnalysis", "Imputer", "Monitor")
    }


def test_a_version_1_stream_goes_on_learning():
    model = nlfa.load(make.FOLDER / "version-1" / "nonlinear.nlfa")
    fresh = make.table(500, 99).drop(columns="kind")
    before = model.score(fresh)
    for seed in range(10, 16):
        model.partial_fit(make.table(500, seed).drop(columns="kind"))
    assert model.score(fresh) > before


@each_file
def test_an_old_file_gives_its_old_answers(path):
    model, rows, expected = opened(path)
    found = make.answers(model, rows)
    for name, answer in expected["answers"].items():
        if path.parent.name in ("version-1", "version-2") and name in WRONG.get(path.stem, ()):
            assert np.isfinite(found[name]).sum() >= np.isfinite(answer).sum()
        elif name == "episodes" and found[name].dtype == object:  # older ones named columns by a single peak
            assert np.delete(found[name], -2, 1).tolist() == np.delete(answer, -2, 1).tolist()
        elif found[name].dtype == object:
            assert found[name].tolist() == answer
        else:
            assert_allclose(found[name], answer, rtol=1e-6, atol=1e-6, err_msg=name)


@each_file
def test_an_old_file_has_its_old_attributes_and_all_of_todays(path):
    model, _, expected = opened(path)
    found = make.description(model)
    for name, value in expected["description"].items():
        assert json.dumps(found[name]) == json.dumps(value), name
    documented = re.search(r"Attributes\n +-+\n(.*?)\n\n", type(model).__doc__, re.DOTALL)[1]
    names = re.findall(r"\b[a-z]\w*_(?=, | : )", documented)
    assert names and [name for name in names if not hasattr(model, name)] == []


@each_file
def test_an_old_file_can_be_saved_again(path, tmp_path):
    model, rows, _ = opened(path)
    model.save(tmp_path / "again.nlfa", rows=True)
    np.testing.assert_equal(make.answers(nlfa.load(tmp_path / "again.nlfa"), rows), make.answers(model, rows))


@each_file
def test_an_old_file_can_be_saved_without_its_rows(path, tmp_path):
    model, rows, _ = opened(path)
    model.save(tmp_path / "shared.nlfa")
    shared = nlfa.load(tmp_path / "shared.nlfa")
    assert not shared.holds_rows_
    if isinstance(model, nlfa.NonlinearFactorAnalysis):
        before = model.posterior(rows)
        assert np.median(np.abs(shared.transform(rows) - before.mean) / before.std) < 0.05
    elif isinstance(model, nlfa.Monitor):
        assert np.mean(shared.predict(rows) == model.predict(rows)) > 0.8
    else:
        assert shared.error_ == pytest.approx(model.error_, rel=0.6, abs=0.1, nan_ok=True)


@pytest.mark.parametrize("name", ["imputer", "nonlinear", "adjusted", "timed-monitor"])
def test_a_file_of_format_2_says_that_it_holds_rows(name):
    assert "holds training rows" in succeeds("info", make.FOLDER / "version-2" / f"{name}.nlfa").out
