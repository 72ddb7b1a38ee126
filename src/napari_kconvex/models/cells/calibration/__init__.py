"""Estimating the polarity, size and contrast of an image's cells."""
