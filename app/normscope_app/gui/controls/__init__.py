"""The sidebar: forms generated from the settings dataclasses, and the choice of arrays."""
