"""Tables with groups, weights and rules, whose truth is known."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter


def schools(seed, count=60, size=15):
    """Returns the table and the same with holes. `score` rises by 0.3 with `budget`, which is the school's.

    A quarter of the schools lack their budget, and pupils with a low `prior` tend to lack their score.
    """
    rng, school = np.random.default_rng([seed, 3]), np.arange(count * size) // size
    budget, effect = rng.normal(size=(2, count))[:, school]
    prior, budget = rng.normal(size=len(school)), budget.round(2)
    score = rng.normal(0.5 * prior + 0.3 * budget + 0.4 * effect, 0.4 * np.sqrt(3))
    table = pd.DataFrame({"school": school, "budget": budget, "prior": prior, "score": score})
    lost = rng.logistic(size=len(school)) > 0.7 + prior
    return table, table.assign(score=table["score"].mask(lost), budget=table["budget"].mask(school % 4 == 0))


def between_share(values, groups):
    """The intraclass correlation, from the mean squares between and within the groups."""
    values, groups = pd.Series(np.asarray(values, float)), np.asarray(groups)
    means, sizes = values.groupby(groups).transform("mean"), pd.Series(groups).value_counts()
    between = ((means - values.mean()) ** 2).sum() / (len(sizes) - 1)
    within = ((values - means) ** 2).sum() / (len(values) - len(sizes))
    size = (len(values) - (sizes**2).sum() / len(values)) / (len(sizes) - 1)
    return (between - within) / (between + (size - 1) * within)


def interaction(seed, rows=600):
    """y = 0.4 (x + z + x z) + noise. Returns the table, and the same without 30% of x and of z."""
    rng = np.random.default_rng([seed, 4])
    x, z = np.linalg.cholesky([[1, 0.3], [0.3, 1]]) @ rng.normal(size=(2, rows))
    table = pd.DataFrame({"y": rng.normal(0.4 * (x + z + x * z)), "x": x, "z": z})
    return table, table.mask(rng.random(table.shape) < [0, 0.3, 0.3])


def pumps(seed, sizes=(1.0, 1.15), rows=1500):
    """Hourly sensors that follow each pump's own wandering load. A size multiplies the flow."""
    rng, logs = np.random.default_rng([seed, 5]), []
    for k, size in enumerate(sizes):
        load = lfilter([0.3], [1, -0.95], rng.normal(size=rows))
        means = np.add([50, 20, 3, 60], np.outer(load, [5, 2, 0.4, 3])) * [size, 1, 1, 1]
        log = pd.DataFrame(
            rng.normal(means, [0.5, 0.2, 0.04, 0.3]).round(3), columns=["flow", "amps", "press", "temp"]
        )
        logs.append(log.assign(pump=f"P{k}", stamp=pd.date_range("2025", periods=rows, freq="h")))
    return pd.concat(logs, ignore_index=True)


LOADINGS = np.array([0.8, 0.75, 0.7, 0.6, 0.5, 0.4])


def unequal_sample(seed, rows=4000):
    """One factor with LOADINGS. Being far out on two items raises one's chance up to sixfold."""
    rng = np.random.default_rng([seed, 6])
    people = rng.normal(np.outer(rng.normal(size=8 * rows), LOADINGS), np.sqrt(1 - LOADINGS**2))
    chances = np.clip(np.abs(people[:, 0] + people[:, 1]) / 3, 1 / 6, 1)
    drawn = np.flatnonzero(rng.random(len(people)) < chances)[:rows]
    return pd.DataFrame(people[drawn]).add_prefix("x").assign(weight=1 / chances[drawn])


def survey(seed, rows=400):
    """A total of three ratings, a body mass index, a wind, and a distance that only drivers give."""
    rng = np.random.default_rng([seed, 7])
    cause = rng.normal(size=rows)
    table = pd.DataFrame(
        1.0 + np.digitize(rng.normal(cause, 0.7, (3, rows)).T, [-1, 0, 1]), columns=list("abc")
    )
    height, wind = rng.normal(170 + 5 * cause, 7).round(1), rng.vonmises(0, 0.7, rows)
    weight, drives = rng.normal(height - 100, 8).round(1), rng.normal(cause) > -0.5
    return table.assign(
        total=table.sum(axis=1), height=height, weight=weight, bmi=(weight / (height / 100) ** 2).round(1),
        wind=np.degrees(wind).round() % 360,
        north=rng.normal(np.cos(wind), 0.15), east=rng.normal(np.sin(wind), 0.15),
        drives=np.where(drives, "yes", "no"),
        km=np.where(drives, rng.lognormal(4 + 0.3 * cause, 0.3).round(), np.nan),
    )  # fmt: skip


def plant(seed, rows=600):
    """A load, its meter, which is reset once, a lab result for every eighth hour, and a wind that wanders."""
    rng = np.random.default_rng([seed, 8])
    load = 5 + lfilter([0.3], [1, -0.95], rng.normal(size=rows))
    meter = np.cumsum(np.maximum(rng.normal(load, 0.2), 0))
    meter[2 * rows // 3 :] -= meter[2 * rows // 3]
    lab, wind = (
        rng.normal(load, 0.2)[np.arange(rows) // 8 * 8],
        lfilter([15], [1, -0.99], rng.normal(size=rows)),
    )
    cells = {"load": rng.normal(load, 0.1), "meter": meter, "lab": lab, "wind": wind % 360}
    return pd.DataFrame(cells, pd.date_range("2025", periods=rows, freq="h")).round(2)
