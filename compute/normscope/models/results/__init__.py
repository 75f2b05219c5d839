"""Keeping and reporting results. Only here do facts become sentences, tables and files."""
