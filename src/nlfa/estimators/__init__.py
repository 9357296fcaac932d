"""The public estimators, and what they share: input checks, scaling, threads and saving."""
