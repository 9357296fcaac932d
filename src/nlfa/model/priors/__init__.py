"""Priors of the factors, one in each file."""
