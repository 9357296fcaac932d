"""The maths and the encoding behind `nlfa.Imputer`."""
