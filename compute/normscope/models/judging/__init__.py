"""Judging a whole model: its verdicts, their causes, and the fix that cures them."""
