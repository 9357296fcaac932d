"""`nlfa demo`: a fit of made-up river samples, whose hidden causes and faulty rows are known."""

import tempfile
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from nlfa.cli import outputs
from nlfa.cli.console import Console
from nlfa.cli.fitting import FILES, fit_and_publish, unfitted
from nlfa.io.reading import read_table
from nlfa.wording import percent

FILE = "demo.csv"
ROWS, HOLES = 500, 0.05
CAUSES = ("rain", "sewage", "warmth")
# In these rows one reading is within its column's range, but at odds with the rest of its row.
FAULTS = {57: "oxygen", 203: "conductivity", 340: "temperature", 451: "turbidity"}


def demo(arguments: Namespace, console: Console) -> None:
    model, (samples, causes) = unfitted(arguments), river()
    outputs.check_outputs(arguments, [arguments.out / name for name in (*FILES, FILE)])
    console.say(f"Made-up river samples with holes, driven by hidden causes: {', '.join(CAUSES)}.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, FILE)
        samples.to_csv(path, index=False, float_format="%g")
        options = {
            "file": path,
            "exclude": [],
            "rule": [],
            "color": "season",
            "kind": [("colour", "category")],
        }
        arguments = Namespace(**vars(arguments), **options)
        X = fit_and_publish(model, read_table(path), arguments, console, {FILE: path})
    factors = np.column_stack([np.ones(ROWS), model.transform(X)])
    held = 1 - np.linalg.lstsq(factors, causes)[1].sum() / ROWS / causes.var(0).sum()
    found = len(FAULTS.keys() & set(np.argsort(-model.surprise(X))[: len(FAULTS)]))
    console.say(
        f"Against the truth: the factors hold {percent(held)} of the {len(CAUSES)} causes, and the "
        f"{len(FAULTS)} most unusual rows include {found} of the {len(FAULTS)} with a faulty reading."
    )


def river() -> tuple[pd.DataFrame, np.ndarray]:
    """The samples, and each one's causes."""
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(ROWS, len(CAUSES)))
    rain, sewage, warmth = causes.T

    def noisy(signal: np.ndarray, noise: float = 0.15) -> np.ndarray:
        return signal + rng.normal(0, noise, ROWS)

    def rated(signal: np.ndarray, *words: str) -> np.ndarray:
        return np.array(words)[np.digitize(noisy(signal, 0.4), np.linspace(-1, 1.2, len(words) - 1))]

    bloom = 3 * expit(1.5 * (warmth + sewage - rain) - 1)  # algae need warmth, food and still water together
    lead = np.exp(noisy(0.5 * rain + 0.5 * sewage, 0.25)).round(2)
    tints = np.argmax([noisy(0 * rain + 0.3, 0.3), noisy(rain, 0.3), noisy(bloom - 1.3, 0.3)], axis=0)
    table = pd.DataFrame(
        {
            "flow": (12 * np.exp(noisy(0.8 * rain))).round(1),
            "turbidity": (9 * np.exp(noisy(0.9 * rain + 0.3 * bloom))).round(1),
            "conductivity": noisy(520 - 150 * np.tanh(rain) + 60 * sewage, 15).round(),
            "temperature": noisy(14 + 4 * warmth, 0.5).round(1),
            "oxygen": noisy(10 - warmth - 4 * expit(2 * (sewage + 0.5 * warmth) - 1), 0.2).round(1),
            "ph": noisy(7.3 + 0.35 * bloom - 0.1 * sewage, 0.05).round(2),
            "ammonium": (0.3 * np.exp(noisy(sewage - 0.3 * rain))).round(3),
            "nitrate": noisy(6 + 0.8 * sewage + 0.6 * rain - bloom, 0.2).round(1),
            "chlorophyll": (4 * np.exp(noisy(bloom))).round(1),
            "lead": np.where(lead < 0.5, "<0.5", lead.astype(str)),
            "coliforms": rng.poisson(np.exp(1.8 + 0.8 * sewage + 0.4 * rain)),
            "mayflies": rng.poisson(np.exp(1.2 - 0.8 * sewage)),
            "smell": rated(sewage + 0.3 * warmth, "None", "Mild", "Moderate", "Severe"),
            "clarity": rated(-rain - 0.4 * bloom + 0.4, "Very poor", "Poor", "Fair", "Good", "Very good"),
            "colour": np.array(["clear", "brown", "green"])[tints],
        }
    )
    holes = rng.random(table.shape) < HOLES
    holes[list(FAULTS)] = False
    for row, name in FAULTS.items():
        far_side = 0.97 if table.loc[row, name] < table[name].median() else 0.03
        table.loc[row, name] = table[name].quantile(far_side, interpolation="nearest")
    table = table.mask(holes)
    table.insert(0, "sample_id", np.arange(1, ROWS + 1))
    table.insert(1, "season", rated(warmth, "winter", "spring or autumn", "summer"))
    return table, causes
