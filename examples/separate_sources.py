"""Recovers three signals from twelve saturating sensors that each hear all of them."""

import numpy as np
from sklearn.decomposition import FastICA

import nlfa

rng, time = np.random.default_rng(0), np.linspace(0, 60, 1000)
sources = np.column_stack([np.sin(time), 2 * (0.7 * time % 1) - 1, rng.laplace(0, 0.5, len(time))])
sensors = rng.normal(np.arcsinh(3 * sources @ rng.normal(size=(3, 12)) + rng.normal(size=12)), 0.05)

methods = nlfa.NonlinearFactorAnalysis(3, prior="independent", random_state=0), FastICA(3, random_state=0)
for method in methods:
    correlations = np.corrcoef(sources.T, method.fit_transform(sensors).T)[:3, 3:]
    print(type(method).__name__, "correlates with the sources by", np.abs(correlations).max(1).round(3))
