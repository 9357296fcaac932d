"""The posterior, the priors and the cost. Knows nothing of data frames, files or printing."""
