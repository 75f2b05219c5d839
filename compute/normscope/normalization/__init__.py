"""Normalization with a chosen number format at every stage."""
