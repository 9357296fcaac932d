"""The commands and their options. Imports nothing heavy."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from nlfa import __version__
from nlfa.cli.console import plain

_TABLE = "a table: CSV, TSV, gzip, Parquet, Excel, SPSS, Stata, SAS or AnnData"
_COLOR = "groups to colour on the report's map and to compare on each factor"
_KINDS = ("auto", "gaussian", "real", "ordinal", "count", "category")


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

    def command(name: str, module: str, what: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=what, description=f"{what.capitalize()}.", allow_abbrev=False)
        sub.set_defaults(run=(module, name))
        return sub

    fit = command("fit", "fitting", "find a table's factors; write a model, scores, loadings and a report")
    fit.add_argument("file", type=Path, metavar="FILE", help=_TABLE)
    fit.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    fit.add_argument("--color", metavar="COLUMN", help=f"{_COLOR}; it stays out of the fit")
    _model_options(fit)
    _reporting_options(fit)
    _learning_options(fit)

    report = command("report", "fitting", "write fit's files anew from a saved model, with names or groups")
    report.add_argument("file", type=Path, metavar="FILE", help="the table that the model was fitted to")
    _model(report)
    report.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder for the results")
    report.add_argument("--color", metavar="COLUMN", help=_COLOR)
    _reporting_options(report)
    _jobs(report)
    _reading_options(report)

    demo = command("demo", "demo", "run fit on made-up river samples, whose hidden causes are known")
    demo.add_argument(
        "--out", type=Path, default=Path("nlfa-demo"), metavar="DIR", help="default: %(default)s"
    )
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
        apply.add_argument("file", type=Path, metavar="FILE", help=_TABLE)
        _model(apply)
        _out_file(apply)
        if name == "denoise":
            apply.add_argument(
                "--remove-effect", action="append", nargs="?", const="", default=[], metavar="COLUMN",
                help="hold this covariate, or all of them, at its average; may be repeated",
            )  # fmt: skip
        _jobs(apply)
        _reading_options(apply)

    sample = command("sample", "applying", "draw new rows from a model")
    _model(sample)
    sample.add_argument("--out", type=Path, metavar="FILE", help="default: CSV on standard output")
    sample.add_argument("--rows", "-n", type=_whole(1), default=100, metavar="N", help="default: %(default)s")
    sample.add_argument(
        "--covariate", type=_setting, action="append", default=[], metavar="COLUMN=VALUE", dest="settings",
        help="fix a covariate; may be repeated (default: as in the training rows)",
    )  # fmt: skip
    _seed(sample)

    info = command("info", "describing", "describe a saved model")
    info.add_argument("model", type=Path, metavar="MODEL", help="a .nlfa file")
    info.add_argument(
        "--loadings", action="store_true", help="print a factor model's tables for a paper instead"
    )

    impute = command("impute", "imputing", "fill a table's holes, and say how far to trust each column")
    impute.add_argument("file", type=Path, metavar="FILE", help=_TABLE)
    _out_file(impute)
    impute.add_argument(
        "--intervals",
        action="store_true",
        help="add COLUMN_low and COLUMN_high, or for levels COLUMN_probability",
    )
    impute.add_argument(
        "--level", type=_share, metavar="SHARE", help="what the intervals cover (default: 0.9); implies them"
    )
    for bound, side in (("--min", "below"), ("--max", "above")):
        impute.add_argument(
            bound, type=_bound, action="append", default=[], metavar="[COLUMN=]VALUE",
            help=f"fill nothing {side} this; may be repeated",
        )  # fmt: skip
    impute.add_argument(
        "--draws", type=_whole(2), metavar="M",
        help="for multiple imputation: write M completed tables, one under another, with a 'draw' column",
    )  # fmt: skip
    _report(impute)
    _learning_options(impute)

    forecast = command("forecast", "forecasting", "write the rows that will follow a series, with intervals")
    forecast.add_argument("file", type=Path, metavar="FILE", help=_TABLE)
    forecast.add_argument("--steps", type=_whole(1), required=True, metavar="N", help="how many rows")
    forecast.add_argument("--out", type=Path, metavar="FILE", help="default: CSV on standard output")
    forecast.add_argument("--model", type=Path, help="from 'nlfa fit --time'; default: learn from FILE")
    forecast.add_argument(
        "--level", type=_share, default=0.9, metavar="SHARE", help="what the intervals cover (default: 0.9)"
    )
    forecast.add_argument(
        "--future",
        type=Path,
        metavar="FILE",
        help="the covariates' values in the steps to come (default: forecast them too)",
    )
    _report(forecast)
    _learning_options(forecast)

    monitor = command("monitor", "monitoring", "find the abnormal rows of a new file, and what is to blame")
    normal = monitor.add_mutually_exclusive_group(required=True)
    normal.add_argument(
        "normal", type=Path, nargs="?", metavar="NORMAL_FILE", help="rows from normal operation"
    )
    normal.add_argument("--model", type=Path, help="in its place, a monitor.nlfa that this command wrote")
    monitor.add_argument("new", type=Path, metavar="NEW_FILE", help="the rows to check")
    monitor.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    monitor.add_argument(
        "--false-alarm-rate", type=_share, metavar="SHARE", help="default: 0.01, or the saved monitor's"
    )
    _learning_options(monitor)
    return main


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
    sub.add_argument(
        "--jobs", type=_whole(1, 1024), default=-1, metavar="N", help="threads (default: all cores)"
    )


def _model_options(sub: argparse.ArgumentParser) -> None:
    sub.add_argument("--factors", type=_whole(1), metavar="N", help="default: as many as the data support")
    sub.add_argument(
        "--prior", choices=("auto", "gaussian", "mixture", "independent"), default="auto",
        help="the factors' distribution: one Gaussian, clusters, or independent sources (default: auto)",
    )  # fmt: skip
    sub.add_argument(
        "--noise", choices=("auto", "gaussian", "student"), default="auto",
        help="with 'student', noisy rows count for less (default: auto)",
    )  # fmt: skip
    sub.add_argument(
        "--rotation", choices=("varimax", "oblimin", "promax"),
        help="turn the factors so that each moves few columns; oblimin and promax let them correlate",
    )  # fmt: skip


def _reporting_options(sub: argparse.ArgumentParser) -> None:
    add = sub.add_argument_group(
        "reporting the factors",
        "A FACTOR is given by its number, its name, or a column that loads most on it.",
    ).add_argument
    add("--name", type=_name, action="append", default=[], metavar="FACTOR=NAME", help="may be repeated")
    add("--flip", action="append", default=[], metavar="FACTOR", help="reverse its sign; may be repeated")
    add(
        "--evidence", action="store_true",
        help="also fit each number of factors, for its cost and its error on hidden cells; this is slow",
    )  # fmt: skip


def _learning_options(sub: argparse.ArgumentParser) -> None:
    sub.add_argument(
        "--time", nargs="?", const=True, metavar="COLUMN",
        help="take the rows as a series in time: by these stamps, by DATE+TIME in two columns, or in order",
    )  # fmt: skip
    sub.add_argument("--series", metavar="COLUMN", help="with --time, tells separate runs or machines apart")
    sub.add_argument(
        "--kind", type=_kind, action="append", default=[], metavar="[COLUMN=]KIND",
        help=f"{', '.join(_KINDS)}; brings a text column into the fit; may be repeated (default: auto)",
    )  # fmt: skip
    sub.add_argument(
        "--covariate", action="append", default=[], metavar="COLUMN",
        help="a known cause to allow for, such as age, batch or the weather; text too; may be repeated",
    )  # fmt: skip
    sub.add_argument(
        "--exclude",
        action="append",
        default=[],
        metavar="COLUMN",
        help="leave it out of the fit; may be repeated",
    )
    _seed(sub)
    _jobs(sub)
    _reading_options(sub)


def _reading_options(sub: argparse.ArgumentParser) -> None:
    add = sub.add_argument_group(
        "reading a table", "What is not given is worked out from the file."
    ).add_argument
    add(
        "--missing", action="append", default=[], metavar="[COLUMN=]VALUE",
        help="a further marker of a missing value, as in --missing=-200 or age=99; may be repeated",
    )  # fmt: skip
    add("--separator", metavar="CHAR", help="one character, 'tab' or 'space'")
    add("--decimal", metavar="MARK", help="'.' or ','")
    add("--header-line", type=_whole(0), metavar="N", help="the line of the column names; 0 if there is none")
    add("--sheet", metavar="NAME", help="a sheet's name or position")
    add("--encoding", metavar="NAME", help="such as cp1252 or utf-16 (default: UTF-8)")
    add(
        "--numeric", action="append", default=[], metavar="COLUMN",
        help="a measurement, whatever it looks like; may be repeated",
    )  # fmt: skip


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


def _name(text: str) -> tuple[str, str]:
    factor, _, name = text.rpartition("=")
    if not factor.strip() or not name.strip():
        raise argparse.ArgumentTypeError(f"{text!r} is not FACTOR=NAME, as in 1=anxiety")
    return factor, name.strip()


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
