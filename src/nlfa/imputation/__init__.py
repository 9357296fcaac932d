"""The ensemble behind `nlfa.Imputer`, for rows that stand alone."""
