"""Multiple imputation: a regression slope from a table with holes, with an error bar that counts them."""

import numpy as np
from scipy.stats import linregress
from sklearn.datasets import load_diabetes

import nlfa

table = load_diabetes(as_frame=True, scaled=False).frame
holey = table.mask(np.random.default_rng(0).random(table.shape) < 0.3)

draws = nlfa.Imputer(random_state=0).fit(holey).draw(holey, 20)
fits = [linregress(draw["bmi"], draw["target"]) for draw in draws]

# Rubin's rules: the variance within the draws, plus that between them.
slopes = [fit.slope for fit in fits]
variance = np.mean([fit.stderr**2 for fit in fits]) + (1 + 1 / len(fits)) * np.var(slopes, ddof=1)
whole = linregress(table["bmi"], table["target"])
print(f"With holes: {np.mean(slopes):.2f} +- {np.sqrt(variance):.2f}")
print(f"Without:    {whole.slope:.2f} +- {whole.stderr:.2f}")
