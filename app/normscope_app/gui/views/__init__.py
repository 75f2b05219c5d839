"""Widgets that only paint what the worker has made, for any lab."""
