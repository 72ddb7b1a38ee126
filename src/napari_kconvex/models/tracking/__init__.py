"""Linking the cells of a movie's frames into tracks and lineages."""
