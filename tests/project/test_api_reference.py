"""The API reference is current, and every example in it gives what it shows."""

import copy
import doctest
import functools
import inspect

import joblib
import matplotlib.pyplot as plt
import pytest

import nlfa
from docs import make_api

DOCSTRINGS = {name: inspect.getdoc(thing) or "" for name, thing in make_api.public()}


def test_the_page_is_current():
    assert make_api.PAGE.read_text(encoding="utf-8") == make_api.page(), "run `make docs`"


def test_the_page_covers_classes_methods_and_plots():
    assert {"nlfa.load", "nlfa.Imputer", "nlfa.Imputer.fit", "nlfa.plot.cost"} <= set(DOCSTRINGS)


@pytest.mark.parametrize("name", nlfa.plot.__all__)
def test_a_plot_describes_its_parameters_in_order_and_has_an_example(name):
    text = DOCSTRINGS[f"nlfa.plot.{name}"]
    described = [line.split(" : ")[0] for line in text.split("\nReturns\n")[0].splitlines() if " : " in line]
    assert described == list(inspect.signature(getattr(nlfa.plot, name)).parameters)
    assert ">>> " in text


@pytest.fixture(scope="module")
def shared_fits():
    """Most examples open with the same fit. It is made once, and each of them gets a copy."""
    states = {}

    def shared(fit):
        @functools.wraps(fit)
        def fit_once(model, *data):
            key = joblib.hash((type(model).__name__, vars(model), data))
            if key not in states:
                states[key] = vars(fit(copy.deepcopy(model), *data))
            vars(model).update(copy.deepcopy(states[key]))
            return model

        return fit_once

    with pytest.MonkeyPatch.context() as patch:
        for kind in nlfa.NonlinearFactorAnalysis, nlfa.Imputer, nlfa.Monitor:
            patch.setattr(kind, "fit", shared(kind.fit))
        yield


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, text in DOCSTRINGS.items() if ">>> " in text])
def test_an_example_gives_what_it_shows(name, tmp_path, monkeypatch, shared_fits):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(DOCSTRINGS[name], {}, name, None, 0)
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(example)
    plt.close("all")
    assert result.failed == 0
