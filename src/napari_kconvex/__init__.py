"""Seeded segmentation of organs and overlapping cells with k-convexity shape priors."""

from importlib import import_module

# napari imports this package at every start, so each public name is loaded on first use.
_HOMES = {
    "Cancelled": "errors",
    "InputError": "errors",
    "Scan": "scan",
    "Segmentation": "results.segmentation",
    "Session": "workflows.session.session",
    "Settings": "settings",
    "class_background": "workflows.class_seeds",
    "class_seeds": "workflows.class_seeds",
    "complete": "workflows.completion",
    "complete_labels": "workflows.completion",
    "fit_mixture": "workflows.classes",
    "load": "io.results",
    "load_mixture": "workflows.image_mixture",
    "load_recogniser": "workflows.recognition",
    "read": "io.images",
    "segment": "workflows.one_object",
    "segment_cells": "workflows.cells",
    "sweep": "workflows.sweep",
    "train_recogniser": "workflows.recognition",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version("napari-kconvex")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
