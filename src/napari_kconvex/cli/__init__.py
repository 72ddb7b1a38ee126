"""The kconvex command."""
