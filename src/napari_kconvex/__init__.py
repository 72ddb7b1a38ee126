"""Seeded segmentation of organs and overlapping cells with k-convexity shape priors."""

from importlib.metadata import version

import lazy_loader

__version__ = version("napari-kconvex")

# napari imports this package at every start, so each name in `__init__.pyi` is loaded on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
