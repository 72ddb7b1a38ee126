"""Following cells through a movie, and mending the result."""

MAX_GAP, LONGEST_GAP = 4, 50
"""For how many frames a cell may be missed: by default, and at the most."""
