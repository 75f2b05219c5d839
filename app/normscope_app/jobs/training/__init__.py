"""The jobs of the training lab."""
