"""The energy of one object and of its corrections."""
