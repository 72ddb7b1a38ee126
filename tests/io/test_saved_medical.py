"""Medical formats as version 1 wrote them, from the parts that `ragged` makes."""

from pathlib import Path

import numpy as np
import pytest
from file_samples import ragged

import napari_kconvex as kc


@pytest.mark.parametrize(
    ("name", "spacing", "units", "overlaps"),
    [
        ("tilt_labels.nii.gz", (2, 0.8, 0.6), "mm", False),
        ("tilt_labels.dcm", (2, 0.8, 0.6), "mm", True),
        ("xray_labels.dcm", (0.2, 0.1), "mm", True),
        ("obl_parts.nrrd", (2.5, 0.8, 0.6), "mm", True),
        ("um2_parts.mha", (0.5, 0.25), "um", True),
    ],
)
def test_version_1_opens_whole(name, spacing, units, overlaps):
    found = kc.load(Path(__file__).parent / "saved" / f"version1_{name}")
    saved = ragged((6, 20, 27)[-len(spacing) :])
    assert (found.spacing, found.units, found.settings.theta) == (pytest.approx(spacing), units, 30)
    np.testing.assert_array_equal(found.overlap, saved.overlap if overlaps else saved.union)
    if not name.endswith(".mha"):
        assert [(part.id, part.name) for part in found.parts] == [(part.id, part.name) for part in saved.parts]
