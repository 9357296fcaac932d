"""The API reference is current, and every example in it gives what it shows."""

import doctest
import inspect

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


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, text in DOCSTRINGS.items() if ">>> " in text])
def test_an_example_gives_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(DOCSTRINGS[name], {}, name, None, 0)
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(example)
    plt.close("all")
    assert result.failed == 0
