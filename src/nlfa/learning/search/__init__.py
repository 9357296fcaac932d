"""The search for the structure: starts and moves that compete by cost."""
