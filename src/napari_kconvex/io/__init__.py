"""Images, seeds and results on disk, with their geometry."""
