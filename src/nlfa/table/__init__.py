"""The one model of a table, in the columns and units of its user, and the driver that fits it."""
