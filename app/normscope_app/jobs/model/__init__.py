"""The jobs of the model lab."""
