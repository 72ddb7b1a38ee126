"""Following cells through a movie, and mending the result."""
