"""Printed tables: aligned, whole, and made of text alone."""

import subprocess
import sys

import pytest

from nlfa.cli.console import aligned
from nlfa.wording import percent


def test_columns_line_up_even_under_wide_characters():
    lines = aligned(("column", "mean"), [("温度", "1.5"), ("a", "20")])
    assert lines == ["  column  mean", "  温度    1.5", "  a       20"]


@pytest.mark.parametrize("name", ["[bold]x[/bold]", "[/]", ":smile:", "weight [kg]"])
def test_a_name_is_never_markup(name):
    assert aligned((name,), [(name,)]) == [f"  {name}"] * 2


def test_a_narrow_terminal_neither_wraps_nor_cuts(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("FORCE_COLOR", "1")
    cell = " ".join(["word"] * 500)
    assert aligned(("a", "b"), [("x", cell)]) == ["  a  b", f"  x  {cell}"]


def test_rows_that_are_left_out_are_counted():
    assert aligned(("a",), [("1",), ("2",), ("3",)], 1) == ["  a", "  1", "  and 2 more"]


def test_the_parser_loads_without_rich():
    script = "import sys, nlfa.cli; nlfa.cli.parser(); assert 'rich' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_share_is_not_rounded_to_all_or_nothing():
    shares = [0, 1e-5, 0.052, 0.5, 0.99999, 1, float("nan")]
    assert list(map(percent, shares)) == ["0%", "<0.1%", "5.2%", "50%", "99.9%", "100%", "-"]


def test_a_long_name_is_cut_but_other_cells_are_not():
    (_, line) = aligned(("a", "b"), [("long name " * 9, "y" * 90)])
    name, cell = line.rsplit(maxsplit=1)
    assert name.strip() == ("long name " * 4)[:39] + "…"
    assert cell == "y" * 90
