"""The jobs of the superpixel lab."""
