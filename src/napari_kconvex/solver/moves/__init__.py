"""The energy, and the moves that lower it."""
