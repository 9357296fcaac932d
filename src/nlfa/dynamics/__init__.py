"""The model in time: learned dynamics, and the smoother, filter and forecasts that follow from them."""
