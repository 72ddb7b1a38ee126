"""An image with its place in physical space."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

Xform = tuple[int, tuple[float, ...]]
"""A NIfTI qform or sform: its code, and the row-major 4 x 4 matrix from the image's LPS millimetres to its own."""

MAX_UNNAMED_CHANNELS, MIN_PICTURE_SIDE = 4, 31


def is_channel_like(shape: tuple[int, ...], axis: int) -> bool:
    """Whether the first (0) or last (-1) axis of an array is so short beside its planes that it may hold channels."""
    plane = shape[-2:] if axis == 0 else shape[-3:-1]
    return len(shape) > 2 and 2 <= shape[axis] <= MAX_UNNAMED_CHANNELS and min(plane) >= MIN_PICTURE_SIDE


@dataclass(frozen=True)
class Geometry:
    """Where the pixels of an image lie.

    Attributes
    ----------
    spacing
        Pixel size along each spatial array axis: (y, x) or (z, y, x).
    units
        The unit of `spacing` and `origin`: "mm", "um", "pixel" and so on.
    origin, direction
        The header of the source file as ITK states it: the LPS position (x, y, z) of the first pixel and the
        row-major direction matrix. None where the source has no position. An origin without a direction is a
        position on a microscope's stage, along the image's own axes.
    xforms
        The qform and the sform of a NIfTI source, which are written back. None if both are the scanner's position.
    frame_of_reference
        The UID of a DICOM source's coordinate system. It identifies a study, so only DICOM outputs hold it.
    """

    spacing: tuple[float, ...]
    units: str = "pixel"
    origin: tuple[float, ...] | None = None
    direction: tuple[float, ...] | None = None
    xforms: tuple[Xform, ...] | None = field(default=None, compare=False, repr=False, kw_only=True)
    frame_of_reference: str | None = field(default=None, compare=False, repr=False, kw_only=True)

    @property
    def length_unit(self) -> str:
        """The unit as the columns of tables spell it."""
        return "px" if self.units == "pixel" else self.units

    @property
    def solid_spacing(self) -> tuple[float, ...]:
        """The spacing as the solver sees it, in (z, y, x)."""
        return (min(self.spacing),) * (3 - len(self.spacing)) + self.spacing


@dataclass(frozen=True, eq=False)
class Scan:
    """An image and its geometry.

    Attributes
    ----------
    data
        The pixels. The spatial axes are (y, x) or (z, y, x). May be lazy (dask or zarr).
    channel_axis, time_axis
        Which axes of `data` are not spatial.
    sources
        The files it was read from. They are never stored in a result.
    channel_names
        The name that the file gives each channel, "" for one without. Empty if it names none.
    is_z_assumed
        Whether the file does not name the first axis, which is short enough to hold channels. Workflows then treat
        the scan as they treat a bare array.
    """

    data: np.ndarray
    geometry: Geometry
    channel_axis: int | None = None
    time_axis: int | None = None
    sources: tuple[Path, ...] = field(default=(), repr=False)
    channel_names: tuple[str, ...] = ()
    is_z_assumed: bool = field(default=False, repr=False)

    @property
    def spacing(self) -> tuple[float, ...]:
        return self.geometry.spacing

    @property
    def units(self) -> str:
        return self.geometry.units

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the spatial axes."""
        return tuple(n for axis, n in enumerate(self.data.shape) if axis not in (self.channel_axis, self.time_axis))

    @property
    def solid_shape(self) -> tuple[int, ...]:
        """The shape as the solver sees it, in (z, y, x): a 2D image has one slice."""
        return (1,) * (3 - len(self.shape)) + self.shape

    @property
    def solid_spacing(self) -> tuple[float, ...]:
        return self.geometry.solid_spacing

    @property
    def n_channels(self) -> int:
        return 1 if self.channel_axis is None else self.data.shape[self.channel_axis]

    def channels(self, box: tuple[slice, ...] | None = None) -> np.ndarray:
        """Return the pixels of one time point in `box`, channels first. Of a lazy image only the box is read."""
        index = list(box or (slice(None),) * len(self.shape))
        if self.channel_axis is None:
            return np.asarray(self.data[tuple(index)])[None]
        index.insert(self.channel_axis, slice(None))
        return np.moveaxis(np.asarray(self.data[tuple(index)]), self.channel_axis, 0)
