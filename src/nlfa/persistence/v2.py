"""Converts a model of format version 2 to version 3, as plain data. This file is frozen.

Version 2 relied on constants of the release that wrote it. They are written out here.
"""

from typing import Any

import numpy as np

Tree = dict[str, Any]

BEST_START = {"starts": 3, "steps": 100, "tolerance": 1e-4, "temperature": 0.0, "expected_noise": True}
MIXED_STARTS = {"starts": 6, "steps": 7, "tolerance": 3e-3, "temperature": 2.0, "expected_noise": False}
LEVELS = 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 0.998


def converted(model: Tree) -> Tree:
    _everywhere(model, model["schema"])
    learning = model.get("learning") or {}
    early = learning.pop("early_rows", model.get("early_rows"))
    model["early_rows"] = None if early is None else {"rows": early, "dropped": 0}
    if model["kind"] == "factor_analysis":
        model["prediction"] = BEST_START | {"widened": False}
    if filling := model.get("filling"):
        filling["bounds"] = np.array([filling.pop("low"), filling.pop("high")])
    if ensemble := model.get("ensemble"):
        ensemble |= {"prediction": MIXED_STARTS | {"widened": False}, "leeway": 4.0, "neighbour_width": 0.1}
        model["filling"]["calibration"] = {
            "knots": np.zeros(1),
            "widths": ensemble.pop("std_factors")[None],
            "slopes": ensemble.pop("std_slopes"),
            "marginals": ensemble.pop("marginals"),
            "reach": _reach(ensemble.pop("held_out_errors")),
            "step_reach": _reach(ensemble.pop("held_out_step_errors")),
        }
    if dynamics := model.get("dynamics"):
        bounds = dynamics.pop("bounds")
        dynamics["usual_distances"] = np.full(dynamics["gaps"]["weights"].shape[1], np.inf)
        dynamics |= {
            name: _pool(dynamics[name], bounds) for name in ("gaps", "forecasts") if dynamics.get(name)
        }
    if clock := model.get("clock"):
        clock |= {"order": "number" * (clock["kind"] == "numbers"), "open_slots": np.empty(0, int)}
    if watch := model.get("watch"):
        watch |= {"chart_rates": np.array([0.15, 0.05]), "chart_clips": np.array([8.0, 3.0])}
        watch["window"]["dropped"] = 0
    if "surprise" in model:
        own = model["surprise"]
        model["noise_covariance"] = own.pop("noise_covariance")
        model["tail"] = {name.removeprefix("tail_"): entry for name, entry in model.pop("surprise").items()}
    return model


def _everywhere(section: Tree, schema: Tree) -> None:
    """Marks the starts as training rows', writes out constants, and gives counts a ceiling."""
    if "covariance_root" in section:
        section["from_rows"] = True
    if section.get("kind") in ("mixture", "independent"):
        section |= {"mean_weight": 0.1, "typical_variance": 0.1}
    if "start_mean" in section:
        section["lead"] = 3
    if "log_rate_centres" in section:
        own = [np.flatnonzero(schema["model_column"] == j)[0] for j in section["columns"]]
        largest = schema["centre"][own] + schema["outlier_cutoff"][own] / 15
        section["log_rate_ceilings"] = np.log(2) * np.ceil(np.log2(1.5 * (largest + 1)))
    for part in section.values():
        if isinstance(part, dict):
            _everywhere(part, schema)


def _reach(scores: np.ndarray) -> Tree:
    return {
        "levels": np.arange(1, 1 + len(scores)) / (1 + len(scores)),
        "sizes": scores,
        "cells": len(scores),
    }


def _pool(old: Tree, bounds: np.ndarray) -> Tree:
    calibration = {
        "knots": np.log([1, 4, 16]),
        "widths": np.outer(old["length_factors"], old["std_factors"]),
        "slopes": np.zeros(len(old["std_factors"])),
        "marginals": {},
        "reach": {"levels": np.array(LEVELS), "sizes": old["reaches"][1:], "cells": np.inf},
        "step_reach": _reach(np.empty(0)),
    }
    return {
        "weights": old["weights"],
        "bounds": bounds,
        "sharpness": np.ones(bounds.shape[1]),
        "calibration": calibration,
    }
