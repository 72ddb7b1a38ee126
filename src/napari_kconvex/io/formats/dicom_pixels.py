"""The pixel values of a DICOM file. Importing this gives pydicom the decoders that it lacks, from imagecodecs."""

from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels import apply_color_lut, apply_modality_lut, get_decoder

from napari_kconvex.io.formats.dicom_frames import Frame
from napari_kconvex.io.formats.display import inverted, with_palette
from napari_kconvex.io.formats.raw_image import rescaled

_JPEG = (uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGExtended12Bit)
_JPEG_2000 = (uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K)


def stored_values(dataset: pydicom.Dataset) -> np.ndarray:
    """Return the stored values of a file, frames first."""
    if not any(keyword in dataset for keyword in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise ValueError("it ends before its pixels do")
    pixels = dataset.pixel_array
    pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    return pixels.reshape(-1, *pixels.shape[-2 - (dataset.SamplesPerPixel > 1) :])


def displayed(frame: Frame, stored: np.ndarray) -> np.ndarray:
    """Return a frame of the `stored` values in its modality's units, such as HU, with the highest as white."""
    header, pixels = frame.header, stored[frame.index][frame.tile or ...]
    if header.PhotometricInterpretation == "PALETTE COLOR" and pixels.itemsize <= 2:
        indices = np.arange(2 ** (8 * pixels.itemsize), dtype=f"u{pixels.itemsize}")
        palette = apply_color_lut(indices.view(pixels.dtype), header)[:, :3]
        return with_palette(pixels.view(indices.dtype), palette)
    is_inverted = header.PhotometricInterpretation == "MONOCHROME1" or header.get("PresentationLUTShape") == "INVERSE"
    if header.get("ModalityLUTSequence"):
        pixels = apply_modality_lut(pixels, header)
        return inverted(pixels, header.ModalityLUTSequence[0].LUTDescriptor[2]) if is_inverted else pixels
    slope = float(frame.get("PixelValueTransformationSequence", "RescaleSlope", 1))
    intercept = float(frame.get("PixelValueTransformationSequence", "RescaleIntercept", 0))
    return rescaled(inverted(pixels, header.get("BitsStored")) if is_inverted else pixels, slope, intercept)


def is_available(syntax: str) -> bool:
    """Tell pydicom which transfer syntaxes `decode_frame` takes."""
    return syntax in (*_JPEG, *_JPEG_2000)


def decode_frame(source: bytes, runner: Any) -> bytes:
    """Decode one frame, as a pydicom decoder plugin."""
    import imagecodecs

    if runner.transfer_syntax in _JPEG_2000:
        pixels = imagecodecs.jpeg2k_decode(source)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
    else:
        # pydicom converts the colours, going by the header.
        space = None if runner.samples_per_pixel == 1 else "RGB"
        pixels = imagecodecs.jpeg8_decode(source, colorspace=space, outcolorspace=space)
        if runner.pixel_representation:
            unused = max(0, 8 * pixels.itemsize - runner.bits_stored)
            pixels = (pixels << unused).view(f"i{pixels.itemsize}") >> unused
    runner.set_option("planar_configuration", 0)
    return pixels.astype(runner.pixel_dtype).tobytes()


for _syntax in (*_JPEG, *_JPEG_2000):
    get_decoder(_syntax).add_plugin(__name__, (__name__, decode_frame.__name__))
