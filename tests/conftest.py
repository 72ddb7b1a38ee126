import os
from pathlib import Path

import pytest


@pytest.fixture
def real_data():
    """The folder of public images with expert outlines, which is not part of the project."""
    folder = Path(os.environ.get("KCONVEX_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the real data sets; set KCONVEX_DATA to their folder")
    return folder
