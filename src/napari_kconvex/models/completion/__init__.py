"""Ellipses, symmetry, shape measures and recognition."""
