"""Overlapping cells: a star-convex polygon for each, then its outline by EC-moves."""
