"""The commands and their options. Imports nothing heavy."""

import argparse
import csv
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from nlfa import __version__
from nlfa.cli.console import plain

_TABLE = "a table: CSV, TSV, gzip, Parquet, Excel, SPSS, Stata, SAS or AnnData"
_COLOR = "groups to colour on the report's map and to compare on each factor"
_RULES = "total, held, from:PART,PART,..., skipped:GATE=ANSWER,... or none"
_KINDS = ("auto", "gaussian", "real", "ordinal", "count", "category", "angle")
ALARMED = 3  # an exit code; 1 and 2 tell of errors


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"nlfa: error: {plain(message)}. See '{self.prog} --help'.\n")


def parser() -> argparse.ArgumentParser:
    """Parsed arguments have `run`: the names of the module and function that do the work."""
    main = _Parser(
        prog="nlfa",
        description="Bayesian nonlinear factor analysis: a table in, its hidden factors out.",
        epilog="Try 'nlfa demo'. 'nlfa COMMAND --help' lists a command's options.",
        allow_abbrev=False,
    )
    main.add_argument("--version", action="version", version=f"nlfa {__version__}")
    commands = main.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, module: str, what: str, file: str | None = _TABLE) -> argparse.ArgumentParser:
        """`file` describes the table that it takes, if it takes one."""
        sub = commands.add_parser(name, help=what, description=f"{what.capitalize()}.", allow_abbrev=False)
        sub.set_defaults(run=(module, name))
        if file:
            sub.add_argument("file", type=Path, metavar="FILE", help=file)
        return sub

    fit = command("fit", "fitting", "find a table's factors; write a model, scores, loadings and a report")
    _out_folder(fit)
    fit.add_argument("--color", metavar="COLUMN", help=f"{_COLOR}; it stays out of the fit")
    what = "confirm a factor that moves only these columns; with --groups, also test their invariance"
    _repeatable(fit, "--factor", "NAME=COLUMN,...", what, type=_factor)
    _model_options(fit)
    _reporting_options(fit)
    _learning_options(fit, weights=True)

    what = "write fit's files anew from a saved model, with names or groups"
    report = command("report", "fitting", what, "the table that the model was fitted to")
    _model(report)
    _out_folder(report, "a new folder for the results")
    report.add_argument("--color", metavar="COLUMN", help=_COLOR)
    _reporting_options(report)
    _jobs(report)
    _reading_options(report)

    demo = command("demo", "demo", "run fit on made-up river samples, whose hidden causes are known", None)
    demo.add_argument("--out", type=Path, default="nlfa-demo", metavar="DIR", help="default: %(default)s")
    _model_options(demo)
    _reporting_options(demo)
    _seed(demo)
    _jobs(demo)

    for name, what in (
        ("transform", "write each row's factors, with error bars"),
        ("denoise", "write the table without its noise"),
        ("score", "write how normal each row is; higher is more normal"),
    ):
        apply = command(name, "applying", what)
        _model(apply)
        _out_file(apply)
        if name == "denoise":
            what = "hold this covariate, or all of them, at its average"
            _repeatable(apply, "--remove-effect", "COLUMN", what, nargs="?", const="")
        _jobs(apply)
        _reading_options(apply)

    sample = command("sample", "applying", "draw new rows from a model", None)
    _model(sample)
    sample.add_argument("--out", type=Path, metavar="FILE", help="default: CSV on standard output")
    sample.add_argument("--rows", "-n", type=_whole(1), default=100, metavar="N", help="default: %(default)s")
    what = "fix a covariate (default: draw it)"
    _repeatable(sample, "--covariate", "COLUMN=VALUE", what, type=_setting, dest="settings")
    _seed(sample)

    add = command("info", "describing", "describe a saved model", None).add_argument
    add("model", type=Path, metavar="MODEL", help="a .nlfa file")
    add("--loadings", action="store_true", help="print a factor model's tables for a paper instead")

    impute = command("impute", "imputing", "fill a table's holes, and say how far to trust each column")
    _out_file(impute)
    add = impute.add_argument
    what = "add COLUMN_low and COLUMN_high, or for levels COLUMN_probability"
    add("--intervals", action="store_true", help=what)
    add("--level", type=_share, metavar="SHARE", help="what the intervals cover (default: 0.9); implies them")
    _repeatable(impute, "--min", "[COLUMN=]VALUE", "fill nothing below this", type=_bound)
    _repeatable(impute, "--max", "[COLUMN=]VALUE", "fill nothing above this", type=_bound)
    what = "for multiple imputation: write M completed tables, one under another, with a 'draw' column"
    add("--draws", type=_whole(2), metavar="M", help=what)
    _report(impute)
    _learning_options(impute, weights=True)

    forecast = command("forecast", "forecasting", "write the rows that will follow a series, with intervals")
    add = forecast.add_argument
    add("--steps", type=_whole(1), required=True, metavar="N", help="how many rows")
    add("--out", type=Path, metavar="FILE", help="default: CSV on standard output")
    add("--model", type=Path, help="from 'nlfa fit --time'; default: learn from FILE")
    add("--level", type=_share, default=0.9, metavar="SHARE", help="what the intervals cover (default: 0.9)")
    what = "the covariates' values in the steps to come (default: forecast them too)"
    add("--future", type=Path, metavar="FILE", help=what)
    _report(forecast)
    _learning_options(forecast)

    what = "find the abnormal rows of new files, with a reason and a column for each"
    monitor = command("monitor", "monitoring", what, None)
    monitor.set_defaults(misused=monitor.error)
    monitor.usage = "%(prog)s (NORMAL_FILE | --model MODEL) NEW_FILE... --out DIR [options]"
    add = monitor.add_argument
    add(
        "files",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="the history to learn from, then the rows to check",
    )
    add("--model", type=Path, help="in place of the history, a monitor.nlfa that this command wrote")
    _out_folder(monitor)
    add("--false-alarm-rate", type=_share, metavar="SHARE", help="default: 0.01, or the saved monitor's")
    add("--keep-rows", action="store_true", help="keep the latest normal rows in monitor.nlfa, for --learn")
    _repeatable(
        monitor, "--strike-mode", "N", "do not take this mode of the report for normal", type=_whole(1)
    )
    what = "nor these stamps, such as 2025-03-31, or without stamps these rows"
    _repeatable(monitor, "--strike-period", ("START", "END"), what, nargs=2)
    add("--advance", action="store_true", help="carry the state on in MODEL, and skip what it has had")
    add("--learn", action="store_true", help="also learn from the rows that raise no alarm")
    add("--exit-code", action="store_true", help=f"exit with {ALARMED} if there is an alarm")
    _learning_options(monitor)

    clean = command("clean", "cleaning", "replace the numbers that are clearly wrong, and log each")
    _out_file(clean)
    clean.add_argument("--log", type=Path, metavar="FILE", help="default: NAME-log.csv, beside the output")
    _learning_options(clean, time=False)
    return main


def _repeatable(group: Any, option: str, metavar: Any, what: str, **more: Any) -> None:
    """An option whose values are gathered in a list."""
    what += "; may be repeated"
    group.add_argument(option, action="append", default=[], metavar=metavar, help=what, **more)


def _out_folder(sub: argparse.ArgumentParser, what: str = "the folder for the results") -> None:
    sub.add_argument("--out", type=Path, required=True, metavar="DIR", help=what)


def _model(sub: argparse.ArgumentParser) -> None:
    sub.add_argument("--model", type=Path, required=True, help="a .nlfa file, as 'nlfa fit' writes")


def _out_file(sub: argparse.ArgumentParser) -> None:
    formats = "its ending chooses the format: .csv, .tsv, .csv.gz, .parquet, .xlsx, .sav or .dta"
    sub.add_argument("--out", type=Path, required=True, metavar="FILE", help=formats)


def _report(sub: argparse.ArgumentParser) -> None:
    sub.add_argument("--report", type=Path, metavar="FILE", help="also write an HTML page with pictures")


def _seed(sub: argparse.ArgumentParser) -> None:
    sub.add_argument("--seed", type=_whole(0, 2**32 - 1), default=0, metavar="N", help="default: %(default)s")


def _jobs(sub: argparse.ArgumentParser) -> None:
    what = "threads (default: all cores)"
    sub.add_argument("--jobs", type=_whole(1, 1024), default=-1, metavar="N", help=what)


def _model_options(sub: argparse.ArgumentParser) -> None:
    add = sub.add_argument
    add("--factors", type=_whole(1), metavar="N", help="default: as many as the data support")
    what = "the factors' distribution: one Gaussian, clusters, or independent sources (default: auto)"
    add("--prior", choices=("auto", "gaussian", "mixture", "independent"), default="auto", help=what)
    what = "with 'student', noisy rows count for less (default: auto)"
    add("--noise", choices=("auto", "gaussian", "student"), default="auto", help=what)
    what = "turn the factors so that each moves few columns; oblimin and promax let them correlate"
    add("--rotation", choices=("varimax", "oblimin", "promax"), help=what)


def _reporting_options(sub: argparse.ArgumentParser) -> None:
    about = "A FACTOR is given by its number, its name, or a column that loads most on it."
    group = sub.add_argument_group("reporting the factors", about)
    _repeatable(group, "--name", "FACTOR=NAME", "name it", type=_name)
    _repeatable(group, "--flip", "FACTOR", "reverse its sign")
    what = "also fit each number of factors, for its cost and its error on hidden cells; this is slow"
    group.add_argument("--evidence", action="store_true", help=what)


def _learning_options(sub: argparse.ArgumentParser, weights: bool = False, time: bool = True) -> None:
    if time:
        what = "take the rows as a series in time: by these stamps, by parts such as DATE+TIME, or in order"
        sub.add_argument("--time", nargs="?", const=True, metavar="COLUMN", help=what)
        sub.add_argument("--series", metavar="COLUMN", help="with --time, tells runs or machines apart")
    else:
        sub.set_defaults(time=None, series=None)
    sub.add_argument("--groups", metavar="COLUMN", help="tells which rows belong together, as in a school")
    if weights:
        sub.add_argument("--weights", metavar="COLUMN", help="survey weights (default: an SPSS file's own)")
    _repeatable(sub, "--rule", "[COLUMN=]RULE", f"{_RULES} (default: those that the rows show)", type=_rule)
    what = f"{', '.join(_KINDS)} (default: auto); brings a text column into the fit"
    _repeatable(sub, "--kind", "[COLUMN=]KIND", what, type=_kind)
    what = "a known cause to allow for, such as age, batch or the weather; text too"
    _repeatable(sub, "--covariate", "COLUMN", what)
    _repeatable(sub, "--exclude", "COLUMN", "leave it out of the fit")
    _seed(sub)
    _jobs(sub)
    _reading_options(sub)


def _reading_options(sub: argparse.ArgumentParser) -> None:
    group = sub.add_argument_group("reading a table", "What is not given is worked out from the file.")
    what = "a further marker of a missing value, as in --missing=-200 or age=99"
    _repeatable(group, "--missing", "[COLUMN=]VALUE", what)
    add = group.add_argument
    add("--separator", metavar="CHAR", help="one character, 'tab' or 'space'")
    add("--decimal", metavar="MARK", help="'.' or ','")
    add("--header-line", type=_whole(0), metavar="N", help="the line of the column names; 0 if there is none")
    add("--sheet", metavar="NAME", help="a sheet's name or position")
    add("--encoding", metavar="NAME", help="such as cp1252 or utf-16 (default: UTF-8)")
    _repeatable(group, "--numeric", "COLUMN", "a measurement, whatever it looks like")
    _repeatable(group, "--scale", "WORD,WORD,...", "the steps of a rating from low to high, for all columns")
    add(
        "--time-format",
        metavar="FORMAT",
        help="such as %%d/%%m/%%Y, if the stamps do not show it; or 'number'",
    )


def _whole(least: int, most: float = math.inf) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not (text.strip().isdecimal() and least <= int(text) <= most):
            span = f"{least} or more" if most == math.inf else f"from {least} to {most}"
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, {span}")
        return int(text)

    return convert


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _share(text: str) -> float:
    if not 0 < _number(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number between 0 and 1")
    return float(text)


def _kind(text: str) -> tuple[str, str]:
    """The column, which is empty if the kind is for all, and the kind."""
    column, _, kind = text.rpartition("=")
    if kind not in _KINDS:
        raise argparse.ArgumentTypeError(f"{text!r} is not [COLUMN=]KIND; the kinds are {', '.join(_KINDS)}")
    return column, kind


def _rule(text: str) -> tuple[str, Any]:
    """The column, which is empty if no rule is to be looked for, and its entry of `rules`."""
    if not (found := re.fullmatch(r"(?:(.+?)=)?(none|total|held|from:(.+)|skipped:(.+?)=(.+))", text)) or (
        not found[1] and found[2] != "none"
    ):
        raise argparse.ArgumentTypeError(f"{text!r} is not COLUMN=RULE or none; the rules are {_RULES}")
    listed = [each.strip() for each in (found[3] or found[5] or "").split(",")]
    return found[1] or "", listed if found[3] else {found[4]: listed} if found[4] else found[2]


def _name(text: str) -> tuple[str, str]:
    factor, _, name = text.rpartition("=")
    if not factor.strip() or not name.strip():
        raise argparse.ArgumentTypeError(f"{text!r} is not FACTOR=NAME, as in 1=anxiety")
    return factor, name.strip()


def _factor(text: str) -> tuple[str, list[str]]:
    """Its name and its columns. A column's name that holds a comma goes in double quotes."""
    name, _, listed = text.partition("=")
    columns = [
        each.strip() for each in next(csv.reader([" ".join(listed.splitlines())], skipinitialspace=True), [])
    ]
    if not name.strip() or not columns or not all(columns):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=COLUMN,COLUMN,..., as in anxiety=q1,q2,q3")
    return name.strip(), columns


def _setting(text: str) -> tuple[str, str]:
    column, _, value = text.partition("=")
    if not column or not value:
        raise argparse.ArgumentTypeError(f"{text!r} is not COLUMN=VALUE")
    return column, value


def _bound(text: str) -> tuple[str, float]:
    """The column, which is empty if the bound is for all, and the value."""
    column, _, value = text.rpartition("=")
    if math.isnan(_number(value)):
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number nor COLUMN=NUMBER")
    return column, float(value)
