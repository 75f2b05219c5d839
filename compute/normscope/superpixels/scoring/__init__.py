"""Scores against ground truth, for one image or a data set, and the tuning of priors."""
