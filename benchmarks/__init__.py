"""Measurements of accuracy and speed beside public peers. Run each module with `python -m`."""
