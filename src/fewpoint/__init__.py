"""Classify 3D point clouds from a few labelled examples per class."""
