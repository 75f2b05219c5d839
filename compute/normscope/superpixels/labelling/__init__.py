"""Labelling by hand: the classes, masks that exist already, and the files that are exported."""
