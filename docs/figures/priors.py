"""Draw the pictures of docs/priors.md by running its examples.

python docs/figures/priors.py
"""

import contextlib
import re
import tempfile
from pathlib import Path

from PIL import Image

DOCS = Path(__file__).resolve().parents[1]

with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    exec("\n".join(re.findall(r"```python\n(.*?)```", (DOCS / "priors.md").read_text("utf-8"), re.DOTALL)), {})
    for path in Path().glob("*.png"):
        with Image.open(path) as picture:
            picture.convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(
                DOCS / "images" / f"priors-{path.name}", optimize=True
            )
