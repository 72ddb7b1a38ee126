"""Array tools that know nothing of segmentation."""
