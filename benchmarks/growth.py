"""The paper's claim: a network grown layer by layer learns faster than one started at random."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks import problems
from nlfa.learning import embeddings, phases
from nlfa.learning.optimiser import FitSettings, Optimiser, Schedule
from nlfa.learning.search.settings import SETTINGS
from nlfa.model.cells import Cells
from nlfa.model.engine import Engine

SWEEPS, MARKS = 600, (50, 100, 200, 600)
FACTORS, UNITS = 12, 44
PICTURE = Path(__file__).parent.parent / "docs" / "growth.png"


def histories(values, seed):
    """One run of each kind without any search. Growth counts the sweeps of its linear phase."""
    rng, data, context = np.random.default_rng(seed), Cells(values), FitSettings(Engine(), 0.0, SWEEPS)
    linear = Optimiser(context, data, phases.linear_start(data, FACTORS)).advance(SETTINGS.linear_sweeps)
    guess = embeddings.principal_components(values, FACTORS)
    layered = phases.grown(linear.point, guess, UNITS, SETTINGS.most_s1, rng)
    # Small values give the random start its best chance: with unit variance it fits them and stalls.
    at_random = 0.1 * rng.normal(size=(len(values), FACTORS)), np.ones(FACTORS)
    unforced = Schedule(**vars(SETTINGS.growth) | {"handover": 0})
    runs = {
        "grown, s1 faded on a schedule": linear.branch(layered, SETTINGS.growth),
        "grown, s1 left to fade": linear.branch(layered, unforced),
        "no s1, factors from PCA": Optimiser(
            context, data, phases.grown(linear.point, guess, UNITS, 0, rng), unforced
        ),
        "all random": Optimiser(
            context, data, phases.grown(linear.point, at_random, UNITS, 0, rng), unforced
        ),
    }
    return {name: run.advance(SWEEPS).history for name, run in runs.items()}


def draw(runs):
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    costs, shares = figure.subplots(1, 2, sharex=True)
    for name, history in runs.items():
        sweeps = np.arange(1, len(history) + 1)
        costs.semilogx(sweeps, [record.cost for record in history], label=name)
        if history[0].phase == 1:
            shares.semilogx(sweeps, [record.first_layer_share for record in history])
    costs.set(xlabel="sweep", ylabel="cost (nats per row)", ylim=(None, 35))
    shares.set(xlabel="sweep", ylabel="share of the variance that s1 carries")
    figure.legend(*costs.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(PICTURE, dpi=100)


def growth(folder, seeds):
    """Cost in nats per row after so many sweeps, as the median over the seeds. Draws docs/growth.png."""
    tables = {
        "mixture": lambda seed: problems.mixture(seed)[0],
        "oil": lambda _: problems.table(folder, "oil_train")[0].to_numpy(),
    }
    results = {}
    for table, make in tables.items():
        trials = [histories(problems.standardised(make(seed)), seed) for seed in seeds]
        if table == "mixture":
            draw(trials[0])
        for name in trials[0]:
            runs = [trial[name] for trial in trials]
            results[f"{table}: {name}"] = {
                **{mark: np.median([run[:mark][-1].cost for run in runs]) for mark in MARKS},
                "share of s1 at the end": np.median([run[-1].first_layer_share for run in runs]),
            }
    return results
