"""The normalization lab, and the views that only it has."""

from normscope_app.gui.labs.normalization.lab import NormalizationLab

LAB = NormalizationLab
