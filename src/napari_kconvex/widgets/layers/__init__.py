"""From scans, prompts and results to napari layers, and back."""
