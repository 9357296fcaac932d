"""Numba passes over tiles of rows. Nothing here compiles until it is first called."""
