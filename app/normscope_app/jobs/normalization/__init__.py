"""The jobs of the normalization lab."""
