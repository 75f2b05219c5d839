"""The parts of every `fix.py`, which `script.py` joins into one file that needs only PyTorch.

normscope never imports these modules. It runs the joined text, so that it measures what it writes.
"""
