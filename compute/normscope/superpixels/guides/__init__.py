"""Guides: two small networks that steer the method `merge`, and their file."""
