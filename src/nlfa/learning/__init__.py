"""Growing and fitting the model, and inferring new rows."""
