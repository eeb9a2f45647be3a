"""Datasets, their typed inputs, splits, and the reading of tables."""
