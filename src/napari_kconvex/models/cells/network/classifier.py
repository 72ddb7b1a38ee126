"""A network that a user has taught, with what it was taught on."""

from dataclasses import dataclass, field
from os import PathLike

from napari_kconvex.models.cells.network.maps import Network


@dataclass(frozen=True, eq=False)
class Classifier:
    """What `train_classifier` returns. Pass it to `segment_cells` as `classifier`.

    Attributes
    ----------
    cells
        The number of cells that it was taught.
    n_channels, channel_names
        Those of the images that it was taught on. The names are empty if those had none.
    groups
        The channels that it looks at, by index. Those of a group are averaged.
    step, units
        The size of the network's pixel.
    diameter
        Of the disc with the area of a typical taught cell, in `units`.
    """

    network: Network = field(repr=False)
    cells: int
    n_channels: int
    channel_names: tuple[str, ...]
    groups: tuple[tuple[int, ...], ...]
    step: float
    units: str
    diameter: float

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write it to a `.npz` file, which holds only numbers and text."""
        from napari_kconvex.io.classifiers import save

        save(self, path, overwrite=overwrite)
