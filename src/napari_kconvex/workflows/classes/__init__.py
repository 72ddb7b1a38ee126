"""Intensity classes: fitting a DTGLMM-K mixture to an image, and labelling its pixels."""
