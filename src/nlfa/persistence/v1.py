"""Converts a model of format version 1 to version 2, as plain data. This file is frozen.

Version 1 is a tree of records, `{"class": NAME, "fields": {...}}`, whose arrays are `{"array": N}`.
Below, `new=old` says that the old record's field `old` becomes the entry `new`.
"""

from typing import Any

import numpy as np

Tree = dict[str, Any]


def converted(model: Tree, arrays: dict[str, np.ndarray]) -> Tree:
    fitted = {name: _value(node, arrays) for name, node in model["fitted"].items()}
    n_columns, names = fitted.pop("n_features_in_"), fitted.pop("feature_names_in_", None)
    kind, convert = {
        "NonlinearFactorAnalysis": ("factor_analysis", _factor_model),
        "Imputer": ("imputer", _imputer),
        "Monitor": ("monitor", _monitor),
    }[model["class"]]
    tree = {"kind": kind, "output": model["output"], "names": names, "labels": fitted.pop("_labels_")}
    tree["parameters"] = {name: _parameter(node, arrays) for name, node in model["fields"].items()}
    tree |= convert(fitted)
    tree["schema"] = {"n_columns": n_columns, "columns": {}} | tree["schema"]
    unused = [tree["schema"]["columns"].get(str(j), {}).get("kind") == "other" for j in range(n_columns)]
    tree["schema"]["domains"] = {
        "kinds": ["unused" if other else "gaussian" for other in unused],
        "bounds": np.repeat([[-np.inf], [np.inf]], n_columns, axis=1),
        "decimals": [None] * n_columns,
        "answers": {},
    }
    tree["parameters"]["kinds"] = "gaussian"
    tree["attributes"] = {name.removesuffix("_"): value for name, value in fitted.items()}
    if "categories" in tree["attributes"]:
        tree["attributes"]["categories"] = model["fitted"]["categories_"]
    return tree


def _parameter(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Tuples and dicts are spelt as before, and arrays become lists."""
    if isinstance(node, dict) and ("array" in node or "objects" in node):
        return node["objects"] if "objects" in node else arrays[str(node["array"])].tolist()
    if isinstance(node, dict):
        return {key: _parameter(item, arrays) for key, item in node.items()}
    return [_parameter(item, arrays) for item in node] if isinstance(node, list) else node


def _value(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    if not isinstance(node, dict):
        return [_value(item, arrays) for item in node] if isinstance(node, list) else node
    if "array" in node:
        return arrays[str(node["array"])]
    if "dict" in node:
        return {str(key): _value(item, arrays) for key, item in node["dict"]}
    if "fields" in node:
        return {name: _value(item, arrays) for name, item in node["fields"].items()}
    return _value(node["tuple"] if "tuple" in node else node["objects"], arrays)


def _renamed(record: Tree, names: str) -> Tree:
    return {pair.split("=")[0]: record[pair.split("=")[-1]] for pair in names.split()}


def _schema(scaling: Tree) -> Tree:
    return _renamed(scaling, "centre scale model_column=source outlier_cutoff=reach copy_rounding=slack")


def _inverter(inverter: Tree) -> Tree:
    old = inverter["net"]
    net = _renamed(
        old, "A_mean=A A_second_moment=AA hidden_mean=centres B_mean=B B_precision noise_floor=floor"
    )
    for name, scales in _renamed(old, "noise_log_std=noise A_log_std=A_scales B_log_std=B_scales").items():
        net[name] = _renamed(scales, "mean variance") | {"hyperprior": scales["family"]["state"]}
    net |= {"a_hyperprior": old["A_biases"]["state"], "b_hyperprior": old["B_biases"]["state"]}
    net["likelihood"] = {"kind": "student", "dof": old["dof"]} if old["dof"] else {"kind": "gaussian"}
    net["prior"] = {"kind": "gaussian"}
    if mixture := old["mixture"]:
        net["prior"] = {
            "kind": "independent" if mixture["independent"] else "mixture",
            "moments": mixture["moments"],
        }
    return {"network": net, "starts": _renamed(inverter, "factors=anchors covariance_root=spread")}


def _factor_model(fitted: Tree) -> Tree:
    trained = fitted.pop("_trained_")
    model, memory = trained["fitted"], trained["memory"]
    stream = _renamed(memory, "slope_by_slope=slopes rows_seen=seen rows_represented=stands_for")
    stream |= _renamed(memory["sums"], "weight=n_rows observed=counts cell_squares=xx hidden_by_cell=hx")
    stream |= _renamed(memory["sums"], "hidden_by_hidden=hh factor_moments=moments row_cost")
    fit = "history gain_over_linear=advantage n_rows share_not_blank=shown stop_reason=stopped ceilings=notes"
    return _inverter(model["inverter"]) | {
        "schema": _schema(model["scaling"]),
        "axes": _renamed(model["axes"], "origin map=turn loadings strengths"),
        "stream": stream,
        "score": {"kind": "bound"},
        "fit": _renamed(trained, fit),
        "early_rows": fitted.pop("_early_rows_"),
    }


def _monitor(fitted: Tree) -> Tree:
    watch = fitted.pop("_watch_")
    surprise = _renamed(watch["tail"], "tail_scale=scale tail_dof=dof cell_counts=counts stretches")
    return _inverter(watch["detector"]["inverter"]) | {
        "schema": _schema(watch["scaling"]),
        "surprise": surprise | {"noise_covariance": watch["detector"]["noise"], "most_cells": np.inf},
        "held_out_scores": fitted.pop("_held_out_"),
    }


def _imputer(fitted: Tree) -> Tree:
    filling = fitted.pop("_filling_")
    columns = {str(j): column for j, column in enumerate(filling["columns"]) if column["kind"] != "number"}
    return {
        "schema": _schema(filling["scaling"]) | {"columns": columns},
        "filling": _renamed(filling, "sharpness low high"),
        "ensemble": filling["predictor"] and _ensemble(filling["predictor"]),
        "flagged_columns": fitted.pop("_flagged_"),
    }


def _ensemble(predictor: Tree) -> Tree:
    refiner, regression = predictor["refiner"], "examples=rows inputs slopes metric weights"
    return {
        "members": {str(k): _inverter(member) for k, member in enumerate(predictor["members"])},
        "regressions": {j: _renamed(one, regression) for j, one in refiner["regressions"].items()},
        "std_slopes": np.zeros(len(refiner["voting"])),
        "marginals": {},
        "held_out_step_errors": np.empty(0),
        "neighbours_vote": refiner["voting"],
        **_renamed(refiner["examples"], "example_means=values example_variances=variances"),
        **_renamed(predictor, "member_weights=weights blend"),
        **_renamed(predictor["calibration"], "std_factors=widths held_out_errors=scores"),
    }
