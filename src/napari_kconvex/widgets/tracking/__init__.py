"""The widget that follows cells through a movie."""
