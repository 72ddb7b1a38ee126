"""napari widgets: layers to seeds, results to layers."""
