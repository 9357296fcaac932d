"""Writes survey.csv and second.csv: made-up answers of workers to twelve items about three traits."""

import numpy as np
import pandas as pd

ROWS, NO_ANSWER = 600, 9
ITEMS = {  # each item's trait, and its loading; a negative one is worded in reverse
    "tense": (0, 0.8), "worried": (0, 0.75), "tired": (0, 0.6), "relaxed": (0, -0.65),
    "helped": (1, 0.8), "heard": (1, 0.7), "trusted": (1, 0.65), "alone": (1, -0.6),
    "bored": (2, 0.8), "idle": (2, 0.7), "watch_clock": (2, 0.6), "absorbed": (2, -0.65),
}  # fmt: skip
CORRELATIONS = [[1, -0.4, 0.2], [-0.4, 1, -0.3], [0.2, -0.3, 1]]  # of strain, support and boredom

rng = np.random.default_rng(0)
shift, age = rng.choice(["day", "night"], ROWS, p=[0.6, 0.4]), rng.integers(20, 65, ROWS)
traits = rng.normal(size=(ROWS, 3)) @ np.linalg.cholesky(CORRELATIONS).T
traits[:, 0] += 0.5 * ((shift == "night") - 0.4)  # nights are a strain

survey = pd.DataFrame({"id": np.arange(1, ROWS + 1), "shift": shift, "age": age})
for item, (trait, loading) in ITEMS.items():
    response = loading * traits[:, trait] + np.sqrt(1 - loading**2) * rng.normal(size=ROWS)
    response += 0.03 * (age - 42) * (item in ("tired", "trusted"))  # age moves these two, whatever the traits
    answers = 1 + np.digitize(response, [-1.3, -0.4, 0.4, 1.3])
    survey[item] = np.where(rng.random(ROWS) < 0.03, NO_ANSWER, answers)
survey.to_csv("survey.csv", index=False)
print(survey.head())

# A second sample, in which the night shift also finds one item easier to agree with, whatever its strain
shift = rng.choice(["day", "night"], 2 * ROWS, p=[0.6, 0.4])
traits = rng.normal(size=(2 * ROWS, 3)) @ np.linalg.cholesky(CORRELATIONS).T
traits[:, 0] += 0.5 * (shift == "night")
second = pd.DataFrame({"id": np.arange(1, 2 * ROWS + 1), "shift": shift})
for item, (trait, loading) in ITEMS.items():
    response = loading * traits[:, trait] + np.sqrt(1 - loading**2) * rng.normal(size=2 * ROWS)
    response += 0.6 * (shift == "night") * (item == "tired")
    answers = 1 + np.digitize(response, [-1.3, -0.4, 0.4, 1.3])
    second[item] = np.where(rng.random(2 * ROWS) < 0.03, NO_ANSWER, answers)
second.to_csv("second.csv", index=False)
