"""Superpixels: reading images, the two methods, running whole folders, and scoring and tuning."""
