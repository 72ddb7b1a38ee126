"""napari hands a plugin's widget its viewer behind a proxy."""

from typing import Any


def unwrapped(viewer: Any) -> Any:
    """Return the viewer itself. The proxy wraps each layer anew on every access, so no layer would be itself."""
    return getattr(viewer, "__wrapped__", viewer)
