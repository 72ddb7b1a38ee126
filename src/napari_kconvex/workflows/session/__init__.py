"""Editing a segmentation step by step."""
