"""Finding cells without clicks."""
