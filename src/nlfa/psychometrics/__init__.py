"""The numbers that describe a fitted factor model: loadings, their rotations and errors, and residuals."""
