"""The superpixel lab, and the views that only it has."""

from normscope_app.gui.labs.superpixels.lab import SuperpixelLab

LAB = SuperpixelLab
