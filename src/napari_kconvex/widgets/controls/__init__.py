"""Building blocks of the widgets, which know nothing of segmentation."""
