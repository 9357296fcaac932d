"""A factor model's own sections, from `axes` to `factor_names`; docs/model-file.md lists them."""

from dataclasses import asdict, replace

import numpy as np

from nlfa.inference.correlation import NoiseCorrelation
from nlfa.learning.axes import Axes
from nlfa.learning.search.patterned import Unpatterned
from nlfa.model import packed
from nlfa.model.packed import Indices
from nlfa.persistence.container import Tree
from nlfa.persistence.memory import read_memory, write_memory
from nlfa.persistence.observed import read_observed, write_observed
from nlfa.persistence.predictor import read_settings
from nlfa.persistence.section import Section
from nlfa.persistence.table import read_inverter, write_inverter
from nlfa.psychometrics.residuals import Residuals
from nlfa.psychometrics.rotations import ROTATIONS
from nlfa.table.covariates import Covariates
from nlfa.table.model import TableModel
from nlfa.table.schema import Schema
from nlfa.table.training import FitResult

HISTORY = {"phase": int, "cost": float, "n_components": int, "n_hidden": int, "first_layer_share": float}


def write_factor_model(result: FitResult) -> Tree:
    axes, memory, correlation = result.model.axes, result.memory, result.model.correlation
    residuals, covariates = result.residuals, result.model.covariates
    return write_inverter(result.model.inverter) | {
        "axes": {
            "origin": axes.origin,
            "map": axes.turn,
            "loadings": axes.loadings,
            "strengths": axes.strengths,
        },
        "noise_correlation": correlation and {"columns": correlation.columns, "matrix": correlation.matrix},
        "covariates": covariates and asdict(covariates),
        "prediction": asdict(result.model.settings),
        "score": {"kind": "bound" if result.model.scores_are_bounds else "sampled"},
        "stream": write_memory(memory),
        "fit": {
            "history": result.history,
            "gain_over_linear": result.advantage,
            "n_rows": result.n_rows,
            "share_not_blank": result.shown,
            "stop_reason": result.stopped,
            "ceilings": result.ceilings,
        },
        "unpatterned": result.unpatterned and result.unpatterned._asdict(),
        "observed": result.observed and write_observed(result.observed),
        "reporting": {
            "optional": True,
            "rotation": axes.rotation,
            "unrotated": axes.left_out or None,
            "factor_correlation": axes.oblique,
            "effective_rows": result.effective_rows,
            "stability": result.stabilities,
            "residuals": residuals
            and {
                "columns": residuals.columns,
                "products": packed.pack(residuals.products),
                "weights": packed.pack(residuals.weights),
            },
        },
    }


def read_factor_model(root: Section, schema: Schema, wild: Indices, rotation: str | None) -> FitResult:
    """`rotation` is the estimator's, and counts for a file without `reporting`."""
    inverter, fit = read_inverter(root, schema), root.section("fit")
    memory, history = read_memory(root.section("stream"), inverter.net), fit.section("history")
    axes = _read_axes(root.section("axes"), inverter.net.n_factors, inverter.net.D)
    axes, rows, residuals = replace(axes, rotation=rotation), memory.seen, None
    stabilities = None
    if "reporting" in root:
        axes, rows, residuals = _read_reporting(reporting := root.section("reporting"), axes)
        stabilities = reporting.array("stability", len(axes.turn)) if "stability" in reporting else None
    correlation = None
    if "noise_correlation" in root:
        section = root.section("noise_correlation")
        columns = section.array("columns", None, dtype=int)
        correlation = NoiseCorrelation(columns, section.array("matrix", len(columns), len(columns)))
    bounds = root.section("score").tag("bound", "sampled") == "bound"
    covariates = Covariates.of(schema, inverter.known)  # for an older file, whose starts are training rows
    if "covariates" in root:
        section, U = root.section("covariates"), schema.U
        covariates = Covariates(section.array("quantiles", None, U), section.array("covariance", U, U))
    unpatterned = None
    if inverter.net.pattern is not None:
        section = root.section("unpatterned")
        unpatterned = Unpatterned(section.array("gains", 2), section.array("bends", inverter.net.D))
    return FitResult(
        model=TableModel(
            schema, inverter, axes, correlation, covariates, bounds, read_settings(root.section("prediction"))
        ),
        memory=memory,
        history={name: history.array(name, None, dtype=dtype) for name, dtype in HISTORY.items()},
        advantage=fit.number("gain_over_linear"),
        n_rows=fit.number("n_rows"),
        shown=fit.number("share_not_blank"),
        stopped=fit.value("stop_reason", str),
        ceilings=fit.value("ceilings", list),
        wild=wild,
        effective_rows=rows,
        residuals=residuals,
        stabilities=stabilities,
        observed=read_observed(root.section("observed"), inverter.net.D) if "observed" in root else None,
        unpatterned=unpatterned,
    )


def _read_axes(section: Section, n: int, n_columns: int) -> Axes:
    origin, turn = section.array("origin", n), section.array("map", n, n)
    return Axes(origin, turn, section.array("loadings", n, n_columns), section.array("strengths", n))


def _read_reporting(section: Section, axes: Axes) -> tuple[Axes, float, Residuals | None]:
    (n, n_columns), rotation = axes.loadings.shape, section.value("rotation")
    rows, residuals = section.number("effective_rows"), None
    left_out = section.value("unrotated", int | None) or 0
    if rotation not in (None, *ROTATIONS) or not rows > 0 or not 0 <= left_out <= n:
        raise ValueError("the rotation or the number of rows is impossible")
    axes = replace(axes, rotation=rotation, left_out=left_out)
    if "factor_correlation" in section:
        axes = replace(axes, oblique=section.array("factor_correlation", n, n))
        np.linalg.cholesky(axes.correlation)  # raises a ValueError unless it is positive definite
    if "residuals" in section:
        part = section.section("residuals")
        columns = part.array("columns", None, dtype=int)
        if not np.isin(columns, np.arange(n_columns)).all():
            raise ValueError("the residuals do not fit the network")
        sums = (
            packed.unpack(part.array(name, packed.size(len(columns)))) for name in ("products", "weights")
        )
        residuals = Residuals(columns, *sums)
    return axes, rows, residuals


def write_factor_names(names: tuple[str, ...] | None) -> Tree:
    return {"factor_names": None if names is None else {"optional": True, "names": list(names)}}


def read_factor_names(root: Section, count: int) -> tuple[str, ...] | None:
    if "factor_names" not in root:
        return None
    names = root.section("factor_names").value("names", list)
    if len(names) != count or len({name for name in names if isinstance(name, str)}) != count:
        raise ValueError("the factors' names do not fit the network")
    return tuple(names)
