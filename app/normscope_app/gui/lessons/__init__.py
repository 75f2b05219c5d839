"""Lessons in the window: their steps, their slides, and a student's progress."""
