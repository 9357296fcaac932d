"""The numbers that describe a fitted factor model: loadings, rotations, errors, residuals and tests of fit."""
