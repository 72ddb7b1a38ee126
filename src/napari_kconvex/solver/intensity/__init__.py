"""Intensity models, data terms and edge weights."""
