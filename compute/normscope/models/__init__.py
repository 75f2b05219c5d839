"""Whole networks: whether one works in a narrow format, why not, and what makes it work.

`inputs/` takes the inputs, `judging/` reaches verdicts, `fixing/` plans and writes fixes, and
`results/` keeps and reports them all. They share the data in `facts/`. `pytorch/` and `onnx/` each
give a `Network`, and are imported only when one is opened.
"""
