"""The model lab."""

from normscope_app.gui.labs.model.lab import ModelLab

LAB = ModelLab
