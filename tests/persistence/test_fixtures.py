"""A model that any release saved opens, whole, in this one."""

import json
import re

import numpy as np
import pytest
from fixtures import make
from numpy.testing import assert_allclose

import nlfa

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")

FILES = sorted(make.FOLDER.glob("version-*/*.nlfa"))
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
        if found[name].dtype == object:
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
    model.save(tmp_path / "again.nlfa")
    np.testing.assert_equal(make.answers(nlfa.load(tmp_path / "again.nlfa"), rows), make.answers(model, rows))
