"""Holding a normalization against the right answer: where it breaks, why, and what made it."""
