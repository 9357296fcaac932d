"""Multiple imputation: a regression slope from a table with holes, with an error bar that counts them."""

import numpy as np
from scipy.stats import linregress
from sklearn.datasets import load_diabetes

import nlfa

table = load_diabetes(as_frame=True, scaled=False).frame
holey = table.mask(np.random.default_rng(0).random(table.shape) < 0.3)

draws = nlfa.Imputer(random_state=0).fit(holey).draw(holey, 20)
fits = [linregress(draw["bmi"], draw["target"]) for draw in draws]

slopes, variances = [fit.slope for fit in fits], [fit.stderr**2 for fit in fits]
pooled = nlfa.pool(slopes, variances, df_complete=len(table) - 2).iloc[0]
whole = linregress(table["bmi"], table["target"])
print(f"With holes: {pooled['estimate']:.2f} +- {pooled['std_error']:.2f}")
print(f"Without:    {whole.slope:.2f} +- {whole.stderr:.2f}")
