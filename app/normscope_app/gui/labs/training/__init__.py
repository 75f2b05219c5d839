"""The training lab."""

from normscope_app.gui.labs.training.lab import TrainingLab

LAB = TrainingLab
