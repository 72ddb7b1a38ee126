"""Write docs/settings.md from the `Settings` model."""

from pathlib import Path

from napari_kconvex.settings import PartSettings, Settings
from napari_kconvex.settings_fields import Field, fields

PAGE = Path(__file__).parents[1] / "settings.md"
READ_BY = {"": "both", "object": "one object", "cells": "cells"}

TEXT = """\
<!-- Made by docs/figures/settings_page.py from the Settings model. Change those, not this page. -->
# Settings

The same settings serve Python, the command and the widgets. "Automatic" (`None` in Python) is the workflow's own
choice, which scales with the object and its seeds. A value out of range, or an unknown name, is refused.

| Setting | Option | Values | Default | Read by | Meaning |
|---|---|---|---|---|---|
{common}

## Settings of one part

`parts` maps a part's id, which is its seed's label, to what differs for it.

| Setting | Values | Default | Read by | Meaning |
|---|---|---|---|---|
{own}

In Python a part also takes `field`, its own hedgehog vectors; see [choosing a prior](priors.md).

## Three ways to give them

In Python:

```python
import napari_kconvex as kc

settings = kc.Settings(theta=30, parts={{3: {{"theta": 10}}}})
assert settings.of_part(3).theta == 10
```

As options:

    kconvex segment ct.nii.gz --seeds strokes.nii.gz --out liver.seg.nrrd --theta 30 --part 3:theta=10

In a TOML file, passed as `--settings liver.toml`:

```toml
theta = 30

[parts.3]
theta = 10
```

`kconvex settings --out liver.toml` writes a file with every setting and its help. A `.json` file with the same names
works too, and so does an earlier result: `--settings liver.seg.nrrd` repeats what made it. Options override the file.
Files are UTF-8, and letter case does not matter in names and choices.
"""


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def own_default(field: Field) -> str:
    return "the common one" if field.default is None else field.shown_default


def page() -> str:
    common = (
        row(f"`{f.name}`", f"`{f.option}`", f.values, f.shown_default, READ_BY[f.only], f.about)
        for f in fields(Settings)
    )
    own = (row(f"`{f.name}`", f.values, own_default(f), READ_BY[f.only], f.about) for f in fields(PartSettings))
    return TEXT.format(common="\n".join(common), own="\n".join(own))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
