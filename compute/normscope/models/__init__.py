"""Whole networks: record what enters each normalization layer, diagnose it, and weigh the harm.

`pytorch/` and `onnx/` each give a `Network`. They are imported only when one is opened.
"""
