"""The DTGLMM-K mixture, and the classes that it gives an image."""
