"""The appearance of cells as a small network sees it: its input, its maps, the cells in them, and teaching it."""
