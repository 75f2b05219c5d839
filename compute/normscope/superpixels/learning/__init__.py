"""Fitting a guide to images with ground truth."""
