"""Rules that columns obey exactly. Each module finds one sort in a table's codes, and keeps it in answers."""
