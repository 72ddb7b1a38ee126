"""Draw docs/images/demo.jpg: the picture that `kconvex demo` writes."""

from pathlib import Path

import napari_kconvex as kc
from napari_kconvex.io.previews import write_preview
from napari_kconvex.results.preview import preview
from napari_kconvex.workflows.phantom import ct_phantom

phantom = ct_phantom()
result = kc.segment(phantom.scan, phantom.seeds, phantom.background)
write_preview(preview(result), Path(__file__).parents[1] / "images" / "demo.jpg", overwrite=True)
