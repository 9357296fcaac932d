"""Monitoring: limits from held-out rows, and blame in the user's columns."""
