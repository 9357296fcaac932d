"""Puts the learned factors in their documented order and sign, and measures what each one does."""

from dataclasses import dataclass

import numpy as np

from nlfa.inference.cells import given_factors
from nlfa.model.network import Network
from nlfa.model.packed import Floats


@dataclass(frozen=True)
class Axes:
    """The factors that users see are `(s - origin) @ turn`. Predictions do not depend on this choice."""

    origin: Floats  # (factors,)
    turn: Floats  # (factors, factors)
    loadings: Floats  # (factors, D): the mean derivative of each standardised column
    strengths: Floats  # (factors,): shares of the squared derivatives, summing to one

    def outward(self, factors: Floats) -> Floats:
        return (factors - self.origin) @ self.turn

    def inward(self, factors: Floats) -> Floats:
        return factors @ np.linalg.inv(self.turn) + self.origin


def varimax(loadings: Floats) -> Floats:
    """The rotation of (columns, factors) loadings that makes their squares most uneven (Kaiser, 1958)."""
    scaled = loadings / np.maximum(np.linalg.norm(loadings, axis=1, keepdims=True), 1e-12)
    rotation, reached = np.eye(loadings.shape[1]), 0.0
    for _ in range(500):
        turned = scaled @ rotation
        left, gains, right = np.linalg.svd(scaled.T @ (turned**3 - turned * (turned**2).mean(0)))
        rotation = left @ right
        if gains.sum() <= reached * (1 + 1e-12):
            break
        reached = gains.sum()
    return rotation


def _gains(net: Network, factors: Floats) -> Floats | float:
    """How much each recorded column changes with its output, by least squares."""
    if not net.likelihoods:
        return 1.0
    outputs, records = net.outputs(factors), given_factors(net, factors)[0]
    outputs -= outputs.mean(0)
    return (outputs * records).mean(0) / np.maximum(outputs.var(0), 1e-12)


def _effects(net: Network, factors: Floats) -> tuple[Floats, Floats]:
    """The mean of J' and of J'J over `factors`, for the Jacobian J of the outputs."""
    slopes, inputs, A = net.slopes(factors), net.input_weights, net.output_weights * _gains(net, factors)
    return (inputs.T * slopes.mean(0)) @ A, inputs.T @ (
        (slopes.T @ slopes / len(factors)) * (A @ A.T)
    ) @ inputs


def _measured(origin: Floats, back: Floats, loadings: Floats, power: Floats) -> Axes:
    strengths = np.maximum(np.diag(back.T @ power @ back), 1e-300)
    return Axes(origin, np.linalg.inv(back).T, back.T @ loadings, strengths / strengths.sum())


def find_axes(net: Network, factors: Floats, rotation: str | None) -> Axes:
    """Unit-variance axes, strongest first, each signed so that its largest loading is positive."""
    loadings, power = _effects(net, factors)
    origin, covariance = net.prior_moments()
    back = np.linalg.cholesky(covariance)
    if net.n_factors == 0:
        return Axes(origin, back, loadings, np.empty(0))
    if not net.prior.fixes_axes:
        back = back @ np.linalg.eigh(back.T @ power @ back)[1]
    if rotation == "varimax":
        back = back @ varimax(loadings.T @ back)
    back = back[:, np.argsort(-np.diag(back.T @ power @ back), kind="stable")]
    turned = back.T @ loadings
    back *= np.where(turned[np.arange(len(turned)), np.abs(turned).argmax(1)] < 0, -1, 1)
    return _measured(origin, back, loadings, power)


def remeasured(axes: Axes, net: Network, factors: Floats) -> Axes:
    """The same axes, so that factors keep their meaning, with the effects that they have in `net`."""
    return _measured(axes.origin, np.linalg.inv(axes.turn).T, *_effects(net, factors))
