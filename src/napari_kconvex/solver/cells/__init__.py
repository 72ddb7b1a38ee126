"""Overlapping cells: what the image says of them, a sketch of each along rays, and their outlines by EC-moves."""
