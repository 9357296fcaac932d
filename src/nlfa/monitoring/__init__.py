"""The maths of monitoring, on standardised rows: distances, blame, and their held-out calibration."""
