"""Whole jobs: arrays in, results out."""
