"""Segmenting whole folders, here or on a cluster, without replacing what is not ours."""
