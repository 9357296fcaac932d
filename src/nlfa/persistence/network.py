"""The `network` section: the posterior over weights and noise, with its `prior` and `likelihood`."""

from dataclasses import astuple, fields
from typing import Any

import numpy as np

from nlfa.model.hyperpriors import Hyperprior, LogStdPosterior
from nlfa.model.likelihoods import Likelihood, Outputs
from nlfa.model.network import Network
from nlfa.model.priors import FactorPrior
from nlfa.persistence.container import Tree
from nlfa.persistence.section import Section


def write_network(net: Network) -> Tree:
    return {
        "A_mean": net.A,
        "A_second_moment": net.AA,
        "hidden_mean": net.centres,
        "B_mean": net.B,
        "B_precision": net.B_precision,
        "noise_log_std": _write_log_stds(net.noise),
        "noise_floor": net.floor,
        "A_log_std": _write_log_stds(net.A_scales),
        "B_log_std": _write_log_stds(net.B_scales),
        "a_hyperprior": np.array(astuple(net.A_biases)),
        "b_hyperprior": np.array(astuple(net.B_biases)),
        **({} if net.pattern is None else {"pattern": net.pattern}),
        "prior": write_variant(net.prior),
        "likelihood": {"kind": "student", "dof": net.dof} if net.dof else {"kind": "gaussian"},
        "columns": {str(k): write_variant(each) for k, each in enumerate(net.likelihoods)} or None,
    }


def read_network(section: Section, n_columns: int, n_known: int) -> Network:
    likelihood = section.section("likelihood")
    columns = section.numbered("columns").values() if "columns" in section else ()
    net = Network(
        A=section.array("A_mean", None, n_columns),
        AA=section.array("A_second_moment"),
        centres=section.array("hidden_mean"),
        B=section.array("B_mean", None, None),
        B_precision=section.array("B_precision"),
        noise=_read_log_stds(section.section("noise_log_std")),
        floor=section.array("noise_floor"),
        A_scales=_read_log_stds(section.section("A_log_std")),
        B_scales=_read_log_stds(section.section("B_log_std")),
        s1_scales=LogStdPosterior.at(np.empty(0)),  # s1 is gone by the end of a fit
        A_biases=Hyperprior(*section.array("a_hyperprior", 4)),
        B_biases=Hyperprior(*section.array("b_hyperprior", 4)),
        dof=likelihood.number("dof") if likelihood.tag("gaussian", "student") == "student" else 0.0,
        prior=read_variant(section.section("prior"), FactorPrior.variants),
        likelihoods=tuple(read_variant(part, Likelihood.variants) for part in columns),
        U=n_known,
        pattern=section.array("pattern", None, n_columns, dtype=bool) if "pattern" in section else None,
    )
    net.check()
    check_likelihoods(net.likelihoods, n_columns)
    return net


def check_likelihoods(likelihoods: tuple[Likelihood, ...], n_columns: int) -> None:
    """Raises ValueError or IndexError unless each has columns of its own, and can answer for a row."""
    covered = np.concatenate([np.empty(0, int), *(each.columns for each in likelihoods)])
    if len(np.intersect1d(covered, np.arange(n_columns))) < len(covered):
        raise ValueError("the columns' likelihoods do not fit the network")
    for each in likelihoods:
        x = np.zeros((1, len(each.columns)))
        with np.errstate(all="ignore"):
            answers = (
                each.sites(each.prepared(x), Outputs(x, x, x + 1)).cost,
                *each.moments(x, Outputs(x, x, x + 1)),
            )
        if np.shape(answers) != (3, *x.shape) or np.isnan(answers).any():
            raise ValueError("a column's likelihood is not valid")


def write_variant(variant: FactorPrior | Likelihood) -> Tree:
    return {"kind": variant.tag} | {entry: getattr(variant, field) for entry, field in variant.saved.items()}


def read_variant(section: Section, variants: dict[str, Any]) -> Any:
    kind = variants[section.tag(*variants)]
    flags = {field.name for field in fields(kind) if field.default is False}  # off unless the file has them
    return kind(
        **{
            field: section.value(entry, bool if field in flags else np.ndarray | float)
            for entry, field in kind.saved.items()
            if field not in flags or entry in section
        }
    )


def _write_log_stds(posterior: LogStdPosterior) -> Tree:
    hyperprior = np.array(astuple(posterior.hyperprior))
    return {"mean": posterior.mean, "variance": posterior.variance, "hyperprior": hyperprior}


def _read_log_stds(section: Section) -> LogStdPosterior:
    hyperprior = Hyperprior(*section.array("hyperprior", 4))
    return LogStdPosterior(section.array("mean"), section.array("variance"), hyperprior)
