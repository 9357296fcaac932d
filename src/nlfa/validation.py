"""What a validation paper says of a model, as text and tables. The summary, console and report share it."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nlfa.wording import counted, decimals, has_pattern, joined, modelled, percent

# The customary bars for CFI, RMSEA and SRMR: Hu and Bentler's, and the looser ones in common use
GOOD, ACCEPTABLE = (0.95, 0.06, 0.08), (0.90, 0.08, 0.10)
LEVEL = 0.05
MOST_CHANGES = 10
QUICKLY_TESTED = (
    30  # columns; the test of a wider model without a pattern takes seconds, so it awaits a request
)
ALIKE = 0.9  # factors that correlate so much are hardly two
SLIGHT_BEND = 0.05  # of a column's variance
LOOSE = 0.25  # a loading with such a standard error could be anything
APART = 0.05  # a difference between two estimates of a loading that a reader would notice
STATISTICS = {
    "ML": "maximum likelihood",
    "MLMV": "maximum likelihood, scaled and shifted to allow for the holes",
    "WLSMV": "weighted least squares on correlations (polychoric for ratings), scaled and shifted",
}


class Part(NamedTuple):
    name: str
    title: str
    findings: list[str]
    tables: list[pd.DataFrame]  # of text
    explanation: str


def parts(model: Any, digits: int = 2) -> list[Part]:
    """Those that this model has."""
    found, confirmatory = [], has_pattern(model)
    quick = model.n_components_ and modelled(model).sum() <= QUICKLY_TESTED
    if (confirmatory or quick) and hasattr(model, "fit_indices_"):
        found.append(_fit(model, digits + 1))
        found += [_changes(model, digits)] if confirmatory and len(model.modification_indices_) else []
    if confirmatory or (model.rotation and model.n_components_):  # unrotated factors make no scales
        found.append(_scales(model, digits))
    if hasattr(model, "invariance_"):
        found += [_invariance(model, digits + 1), _groups(model, digits)]
    return found


def verdict(indices: pd.Series) -> str:
    for word, (cfi, rmsea, srmr) in ("good", GOOD), ("acceptable", ACCEPTABLE):
        if indices["cfi"] >= cfi and indices["rmsea"] <= rmsea and indices["srmr"] <= srmr:
            return word
    return "poor"


def _chance(p: float) -> str:
    return "" if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def _index_cells(row: pd.Series, digits: int) -> dict[str, str]:
    interval = f" ({decimals(row['rmsea_low'], digits)} to {decimals(row['rmsea_high'], digits)})"
    return {
        "chi-square": decimals(row["chi_square"], 2), "df": f"{row['df']:.0f}", "p": _chance(row["p_value"]),
        "CFI": decimals(row["cfi"], digits), "TLI": decimals(row["tli"], digits),
        "RMSEA (90% interval)": decimals(row["rmsea"], digits) + interval * bool(row["df"]),
        "SRMR": decimals(row["srmr"], digits),
    }  # fmt: skip


def _fit(model: Any, digits: int) -> Part:
    indices = model.fit_indices_
    tables = [pd.DataFrame([_index_cells(indices, digits)], [indices.name])]
    findings = ["The model has no degrees of freedom, so its fit cannot be tested."]
    if indices["df"]:
        exact = "is rejected" if indices["p_value"] < LEVEL else "is not rejected"
        findings = [
            f"By the usual bars the fit is {verdict(indices)}: CFI {indices['cfi']:.3f}, RMSEA "
            f"{indices['rmsea']:.3f}, SRMR {indices['srmr']:.3f}. An exact fit {exact}."
        ]
    if has_pattern(model):
        costs = indices[["cost", "free_linear_cost", "free_curved_cost"]]
        heads = ["this pattern", "all loadings free", "free, with bends"]
        tables.append(pd.DataFrame([[decimals(cost, 3) for cost in costs]], ["cost (nats per row)"], heads))
        findings += [_misfit(model, *costs), *_cautions(model)]
    if model.noise_ == "student" or model.prior_ in ("mixture", "independent"):
        findings.append(
            "The test assumes Gaussian factors and noise, which these are not, so it is only a guide."
        )
    rows = counted(round(indices["n_rows"]), "row") + "' worth, within the groups" * bool(model.groups)
    explanation = (
        f"The statistic is {indices.name}: {STATISTICS[indices.name]}. It rests on {rows}. A good fit has a "
        f"CFI of at least {GOOD[0]}, an RMSEA of at most {GOOD[1]} and an SRMR of at most {GOOD[2]}."
    )
    return Part("fit", "Fit", findings, tables, explanation + " A lower cost is better." * has_pattern(model))


def _misfit(model: Any, cost: float, linear: float, curved: float) -> str:
    bends = model.bends_.dropna().sort_values(ascending=False)
    bent = joined([f"{name} ({percent(share)})" for name, share in bends[bends > SLIGHT_BEND].items()])
    bent = f"These columns bend, by the share of their variance: {bent}." if bent and curved < cost else ""
    if linear < cost:
        return (
            f"Free loadings cost less than the pattern, so it lacks some. {bent or 'No column bends much.'}"
        )
    if bent:
        return f"Free loadings do not pay, but bends do, which no index of fit can see. {bent}"
    return "To free all the loadings does not pay, with or without bends. One or two of them still may."


def _cautions(model: Any) -> list[str]:
    found, names = [], model.get_feature_names_out()
    for k, other in np.argwhere(np.triu(np.abs(model.factor_correlation_.to_numpy()), 1) > ALIKE):
        found.append(
            f"{names[k]} and {names[other]} correlate by more than {ALIKE}, so they may be one factor."
        )
    if len(loose := names[(model.loadings_std_error_ > LOOSE).any().to_numpy()]):
        found.append(
            f"These rows hardly identify the loadings on {joined(list(loose))}, so read little into them."
        )
    apart = (model.loadings_ - model.tested_loadings_).abs().max(axis=1)
    if apart.max() > APART:
        found.append(
            f"The test's own loadings differ from these by up to {apart.max():.2f}, in {apart.idxmax()}. "
            "The two weigh a misfit differently, so say which you report."
        )
    return found


def _changes(model: Any, digits: int) -> Part:
    changes = model.modification_indices_
    clear = changes["p_value"].iloc[0] < LEVEL / len(changes)
    best = changes.head(MOST_CHANGES)
    names = [
        f"{row.column} {'on' if row.kind == 'loading' else 'with'} {row.other}" for row in best.itertuples()
    ]
    cells = {
        "kind": best["kind"].tolist(),
        "gain in chi-square": [decimals(gain, 1) for gain in best["chi_square"]],
        "expected size": [decimals(size, digits) for size in best["expected"]],
    }
    finding = f"The changes that would gain most are {joined(names[:2])}."
    explanation = (
        "Each row frees one loading, or lets the residuals of two columns correlate, and leaves all else as "
        "it is. Make one change at a time, and only one that has a reason; the next sample may not bear it "
        "out."
    )
    finding = finding if clear else "No change would gain more than the best of so many could by chance."
    return Part("changes", "What to change", [finding], [pd.DataFrame(cells, names)], explanation)


def _scales(model: Any, digits: int) -> Part:
    scales = model.scales_
    table = scales[["omega", "omega_hierarchical", "alpha"]].map(lambda value: decimals(value, digits))
    table = table.rename(columns={"omega_hierarchical": "omega hierarchical"})
    table.insert(0, "items", [str(len(items)) for items in scales["items"]])
    table["reversed"] = [joined(list(map(str, items))) for items in scales["reversed"]]
    explanation = (
        "These are the reliabilities of each scale's sum, with the reversed items turned round. Omega counts "
        "all that the factors explain of it, and omega hierarchical what its own factor does."
    )
    return Part("scales", "Scales", [], [table], explanation)


def _invariance(model: Any, digits: int) -> Part:
    ladder = model.invariance_
    fits = pd.DataFrame([_index_cells(row, digits) for _, row in ladder.iterrows()], ladder.index)
    later = ladder.iloc[1:]
    steps = {
        "against": np.where(later.index == "scalar", "metric", "configural"),
        "added chi-square": [decimals(value, 2) for value in later["delta_chi_square"]],
        "df": [f"{df:.0f}" for df in later["delta_df"]],
        "p": list(map(_chance, later["delta_p_value"])),
        "change in CFI": [decimals(value, digits) for value in later["delta_cfi"]],
    }
    fates = {
        name: "cannot be tested" if not row["delta_df"] else "are rejected" if row["rejected"] else "stand"
        for name, row in later.iterrows()
    }
    findings = [
        f"By {model.groups}, equal loadings {fates['metric']}, and equal intercepts {fates['scalar']}."
    ]
    if ladder.loc["configural", "df"] and verdict(ladder.loc["configural"]) == "poor":
        findings.append("The pattern fits poorly even within the groups, so read their comparison with care.")
    explanation = (
        "Configural: the groups share only the pattern. Metric: their loadings are equal. Scalar: their "
        "intercepts are too, which is what comparing their means needs."
    )
    explanation += " Partial: as scalar, with the flagged columns freed." * ("partial" in fates)
    return Part(
        "invariance",
        "Whether the groups answer alike",
        findings,
        [fits, pd.DataFrame(steps, later.index)],
        explanation,
    )


def _groups(model: Any, digits: int) -> Part:
    dif, factors, last = model.dif_, model.group_factors_, model.invariance_.iloc[1:]
    first, flagged = factors.index[0][1], list(map(str, dif.index[dif["flagged"]]))

    def with_errors(table: pd.DataFrame, name: str) -> list[str]:
        pairs = zip(table[name], table[f"{name}_std_error"], strict=True)
        return [
            decimals(value, digits) + f" ({decimals(error, digits)})" * bool(error) for value, error in pairs
        ]

    columns = {
        "group": dif["group"].tolist(),
        "shift": with_errors(dif, "shift"),
        "slope": with_errors(dif, "slope"),
    }
    columns |= {
        "p": list(map(_chance, dif["p_value"])),
        "flagged": np.where(dif["flagged"], "yes", "").tolist(),
    }
    means = {"mean": with_errors(factors, "mean"), "spread": with_errors(factors, "std")}
    findings = ["No column is flagged as biased."]
    if flagged:
        findings = [f"Flagged as biased, and freed before the means are compared: {joined(flagged)}."]
    if last["rejected"].iloc[-1] or (last["rejected"].any() and not flagged):
        findings.append("The other columns do not all answer alike either, so the means below may be biased.")
    explanation = (
        f"Differences are from the group {first}, with standard errors in brackets. Among rows with equal "
        "factors, a shift is how much higher a column lies, and a slope how much more strongly it loads, in "
        "its standard deviations. A bias that all of a factor's columns share cannot be told from a true "
        "difference."
    )
    labels = [f"{factor} in {group}" for factor, group in factors.index]
    tables = [pd.DataFrame(columns, dif.index), pd.DataFrame(means, labels)]
    return Part("bias", "Biased columns, and the groups' factors", findings, tables, explanation)
