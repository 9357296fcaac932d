"""The `network` section: the posterior over weights and noise, with its `prior` and `likelihood`."""

import numpy as np

from nlfa.model.hyperpriors import Hyperprior, LogStdPosterior
from nlfa.model.network import Network
from nlfa.model.priors.mixture import MixturePrior
from nlfa.persistence.container import Tree
from nlfa.persistence.section import Section


def write_network(net: Network) -> Tree:
    prior: Tree = {"kind": "gaussian"}
    if net.mixture:
        prior = {
            "kind": "independent" if net.mixture.independent else "mixture",
            "moments": net.mixture.moments,
        }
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
        "a_hyperprior": net.A_biases.state,
        "b_hyperprior": net.B_biases.state,
        "prior": prior,
        "likelihood": {"kind": "student", "dof": net.dof} if net.dof else {"kind": "gaussian"},
    }


def read_network(section: Section, n_columns: int) -> Network:
    prior, likelihood = section.section("prior"), section.section("likelihood")
    kind = prior.tag("gaussian", "mixture", "independent")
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
        A_biases=Hyperprior(section.array("a_hyperprior", 4)),
        B_biases=Hyperprior(section.array("b_hyperprior", 4)),
        dof=likelihood.number("dof") if likelihood.tag("gaussian", "student") == "student" else 0.0,
        mixture=None if kind == "gaussian" else MixturePrior(prior.array("moments"), kind == "independent"),
    )
    net.check()
    return net


def _write_log_stds(posterior: LogStdPosterior) -> Tree:
    return {"mean": posterior.mean, "variance": posterior.variance, "hyperprior": posterior.family.state}


def _read_log_stds(section: Section) -> LogStdPosterior:
    hyperprior = Hyperprior(section.array("hyperprior", 4))
    return LogStdPosterior(section.array("mean"), section.array("variance"), hyperprior)
