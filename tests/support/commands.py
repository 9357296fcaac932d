"""What the tests of the command line share."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import numpy as np
import pandas as pd

from nlfa.cli import main

COLUMNS = ["a", "b", "c", "d", "e", "f"]
PROGRESS = ("Learning", "nlfa: compiling")


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def warnings(self):
        return [
            line.removeprefix("warning: ") for line in self.err.splitlines() if line.startswith("warning: ")
        ]


def run(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
    return Result(code, out.getvalue(), err.getvalue())


def succeeds(*arguments):
    result = run(*arguments)
    assert result.code == 0, result.err
    return result


def refusal(*arguments):
    """The one message of a command that fails."""
    result = run(*arguments)
    errors = [line for line in result.err.splitlines() if line.startswith("nlfa: error: ")]
    assert result.code != 0 and len(errors) == 1 and result.err.endswith(errors[0] + "\n"), result
    assert "a fault in nlfa" not in errors[0] and not result.out, result
    return errors[0]


def command(*arguments):
    return [sys.executable, "-m", "nlfa", *map(str, arguments)]


def signal_of(seed, rows):
    angles = np.arange(6) * np.pi / 6
    return np.random.default_rng(seed).normal(size=(rows, 2)) @ np.array([np.cos(angles), np.sin(angles)])


def survey(seed=0, rows=80):
    """Six measurements of two factors, with noise 0.1, among labels."""
    values = signal_of(seed, rows) + np.random.default_rng(seed + 1000).normal(scale=0.1, size=(rows, 6))
    labels = {
        "id": [f"{i:04}" for i in range(rows, 0, -1)],
        "day": pd.date_range("2024-01-01", periods=rows).strftime("%Y-%m-%d"),
        "site": np.where(values[:, 0] > 0, "north", "south"),
    }
    return pd.DataFrame(labels | dict(zip(COLUMNS, values.round(4).T, strict=True)))


def saved(frame, path, **options):
    frame.to_csv(path, index=False, **options)
    return path


def read(path, **options):
    return pd.read_csv(path, dtype={"id": str}, **options)


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}
