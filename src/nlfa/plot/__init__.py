"""The report's pictures. Each function draws on the axes `ax`, or on a new figure, and returns the axes."""

from nlfa.plot._columns import curves, loadings, signal
from nlfa.plot._fit import cost, count_evidence, strengths
from nlfa.plot._groups import groups
from nlfa.plot._map import factor_map
from nlfa.plot._paths import paths
from nlfa.plot._rows import control_chart, unusual_rows
from nlfa.plot._time import episode, factors_over_time, forecast, gaps

__all__ = [
    "control_chart", "cost", "count_evidence", "curves", "episode", "factor_map", "factors_over_time",
    "forecast", "gaps", "groups", "loadings", "paths", "signal", "strengths", "unusual_rows",
]  # fmt: skip
