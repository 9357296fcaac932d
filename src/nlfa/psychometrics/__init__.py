"""The numbers of a fitted factor model: loadings, rotations, errors, residuals and tests of fit."""
