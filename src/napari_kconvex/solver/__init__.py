"""The three methods, on plain arrays."""
