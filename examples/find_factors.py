"""Finds the two causes behind ten noisy columns, and draws what the model has learned."""

import matplotlib.pyplot as plt
import numpy as np

import nlfa

rng = np.random.default_rng(0)
signal = np.tanh(rng.normal(size=(600, 2)) @ rng.normal(size=(2, 10)))
table = rng.normal(signal, 0.1)

model = nlfa.NonlinearFactorAnalysis(random_state=0).fit(table)
factors = model.posterior(table)
error = np.std(model.inverse_transform(factors.mean) - signal)
print(f"{model.n_components_} factors; the first row's are {factors.mean[0]} +- {factors.std[0]}")
print(f"Noise found: {model.noise_std_.mean():.3f}. Left after denoising: {error:.3f}.")

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 5), layout="constrained")
nlfa.plot.factor_map(model, table, ax=left)
nlfa.plot.curves(model, ax=right)
figure.savefig("factors.png")
