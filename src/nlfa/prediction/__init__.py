"""Every answer about cells, written once for all models that follow `nlfa.inference.interface`."""
