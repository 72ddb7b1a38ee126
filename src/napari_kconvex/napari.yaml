name: napari-kconvex
display_name: k-convexity
categories: [Segmentation, Measurement, Annotation, IO]
contributions:
  commands:
    - id: napari-kconvex.object
      title: Segment an object from strokes
      python_name: napari_kconvex.widgets.one_object:ObjectWidget
    - id: napari-kconvex.cells
      title: Outline overlapping cells
      python_name: napari_kconvex.widgets.cells:CellsWidget
    - id: napari-kconvex.classes
      title: Find intensity classes
      python_name: napari_kconvex.widgets.classes:ClassesWidget
    - id: napari-kconvex.complete
      title: Complete partly hidden shapes
      python_name: napari_kconvex.widgets.complete:CompleteWidget
    - id: napari-kconvex.phantom
      title: Open a generated CT-like phantom with seeds
      python_name: napari_kconvex.widgets.samples:phantom_layers
  widgets:
    - command: napari-kconvex.object
      display_name: Segment object
    - command: napari-kconvex.cells
      display_name: Cells
    - command: napari-kconvex.classes
      display_name: Intensity classes
    - command: napari-kconvex.complete
      display_name: Complete shapes
  sample_data:
    - command: napari-kconvex.phantom
      key: phantom
      display_name: Generated CT-like phantom (3D, with seeds)
