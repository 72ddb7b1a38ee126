"""Taught cell classifiers as NumPy archives: the network's weights, and a header in JSON. Nothing is pickled."""

import json
from collections.abc import Iterable
from typing import Annotated
from zipfile import ZipFile

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from napari_kconvex.errors import InputError
from napari_kconvex.io.outputs import atomic, check_output
from napari_kconvex.io.read_errors import PathLike, reading
from napari_kconvex.models.cells.network.classifier import Classifier
from napari_kconvex.models.cells.network.maps import Network, shipped

FORMAT, VERSION = "napari-kconvex cell classifier", 1
"""A version fixes the network's graph and what it is shown. The file holds all weights, so the shipped may change."""
SUFFIX = ".npz"
_LARGEST_CONTENT = 2 * 10**7


class _Header(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    cells: PositiveInt
    n_channels: PositiveInt
    channel_names: tuple[str, ...]
    groups: Annotated[
        tuple[Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)], ...], Field(min_length=1, max_length=3)
    ]
    step: PositiveFloat
    units: str
    diameter: PositiveFloat


def save(
    classifier: Classifier, path: PathLike, *, overwrite: bool = False, inputs: Iterable[PathLike | None] = ()
) -> None:
    path = check_output(path, overwrite=overwrite, inputs=inputs, suffixes=(SUFFIX,))
    header = {"format": FORMAT, "version": VERSION} | {name: getattr(classifier, name) for name in _Header.model_fields}
    arrays: dict = {name: array.astype(np.float16) for name, array in classifier.network.weights.items()}
    with atomic(path, overwrite=overwrite) as draft, draft.open("wb") as file:
        np.savez_compressed(file, header=np.array(json.dumps(header)), **arrays)


def load_classifier(path: PathLike) -> Classifier:
    """Return the classifier that `Classifier.save` wrote."""
    with reading(path, "a cell classifier") as path, path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        small = sum(entry.file_size for entry in ZipFile(file).infolist()) <= _LARGEST_CONTENT
        record = json.loads(str(archive["header"])) if small and "header" in archive else {}
        if record.get("format") != FORMAT:
            raise InputError(f"{path} is not a cell classifier; make one with Teach or `train_classifier`.")
        if record["version"] > VERSION:
            raise InputError(
                f"{path} is a classifier of version {record['version']}; upgrade napari-kconvex to use it."
            )
        try:
            header = _Header.model_validate(record)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"{path} is damaged ({fault['loc'][0]}: {fault['msg']}); save it again.") from None
        weights = {name: archive[name] for name in shipped().weights}
        sound = all(w.shape == shipped().weights[name].shape and np.isfinite(w).all() for name, w in weights.items())
        if not sound or max(map(max, header.groups)) >= header.n_channels:
            raise InputError(f"{path} is damaged (its weights or channels do not fit the network); save it again.")
        return Classifier(Network(weights), **dict(header))
