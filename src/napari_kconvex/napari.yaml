name: napari-kconvex
display_name: k-convexity
categories: [Segmentation, Measurement, Annotation, IO]
contributions:
  commands:
    - id: napari-kconvex.object
      title: Segment an object from strokes
      python_name: napari_kconvex.widgets.objects:ObjectWidget
    - id: napari-kconvex.outline_cells
      title: Outline overlapping cells
      python_name: napari_kconvex.widgets.cells:CellsWidget
    - id: napari-kconvex.track
      title: Follow cells through a movie
      python_name: napari_kconvex.widgets.tracking.widget:TrackWidget
    - id: napari-kconvex.classes
      title: Find intensity classes
      python_name: napari_kconvex.widgets.classes:ClassesWidget
    - id: napari-kconvex.complete
      title: Complete partly hidden shapes
      python_name: napari_kconvex.widgets.complete:CompleteWidget
    - id: napari-kconvex.phantom
      title: Open a generated CT-like phantom with seeds
      python_name: napari_kconvex.widgets.samples:phantom_layers
    - id: napari-kconvex.lesion_sample
      title: Generate a CT-like phantom with lesions
      python_name: napari_kconvex.widgets.samples:lesion_layers
    - id: napari-kconvex.tissue_sample
      title: Open a picture of stained tissue
      python_name: napari_kconvex.widgets.samples:tissue_layers
    - id: napari-kconvex.coin_sample
      title: Open a picture of partly covered coins
      python_name: napari_kconvex.widgets.samples:coin_layers
    - id: napari-kconvex.cell_sample
      title: Open generated overlapping cells with clicks
      python_name: napari_kconvex.widgets.samples:cell_layers
    - id: napari-kconvex.movie_sample
      title: Open a generated movie of cells that cross and divide
      python_name: napari_kconvex.widgets.samples:movie_layers
    - id: napari-kconvex.import_seeds
      title: Import seeds from another program's file
      python_name: napari_kconvex.widgets.import_seeds:ImportSeedsWidget
    - id: napari-kconvex.read
      title: Open a scan or a segmentation with its geometry
      python_name: napari_kconvex.widgets.readers:get_reader
    - id: napari-kconvex.read_plain
      title: Open a plain TIFF or folder as napari does
      python_name: napari_kconvex.widgets.readers:get_plain_reader
    - id: napari-kconvex.read_session
      title: Open a session with its image
      python_name: napari_kconvex.widgets.session_reader:get_reader
    - id: napari-kconvex.write_seg_nrrd
      title: Save labels as a segmentation with overlaps
      python_name: napari_kconvex.widgets.writers:write_layers
    - id: napari-kconvex.write_nifti
      title: Save labels as NIfTI
      python_name: napari_kconvex.widgets.writers:write_layers
    - id: napari-kconvex.write_ome_tiff
      title: Save labels as OME-TIFF
      python_name: napari_kconvex.widgets.writers:write_layers
    - id: napari-kconvex.write_rois
      title: Save labels as ImageJ ROIs
      python_name: napari_kconvex.widgets.writers:write_layers
    - id: napari-kconvex.write_coco
      title: Save labels as COCO
      python_name: napari_kconvex.widgets.writers:write_layers
    - id: napari-kconvex.write_geojson
      title: Save labels as GeoJSON for QuPath
      python_name: napari_kconvex.widgets.writers:write_layers
    - id: napari-kconvex.write_csv
      title: Save labels as a table of measurements
      python_name: napari_kconvex.widgets.writers:write_layers
    - id: napari-kconvex.write_dicom_seg
      title: Save labels as DICOM SEG
      python_name: napari_kconvex.widgets.writers:write_layers
  readers:
    - command: napari-kconvex.read
      accepts_directories: true
      filename_patterns:
        ["*.nii", "*.nii.gz", "*.nrrd", "*.nhdr", "*.mha", "*.mhd", "*.dcm", "*.ima", "*.tif", "*.tiff", "*.btf", "*.zarr",
         "*.lsm", "*.svs", "*.czi", "*.nd2", "*.lif"]
    - command: napari-kconvex.read_plain
      accepts_directories: true
      filename_patterns: ["*.tif", "*.tiff", "*.btf"]
    - command: napari-kconvex.read_session
      filename_patterns: ["*.kconvex"]
  writers:
    - command: napari-kconvex.write_seg_nrrd
      display_name: segmentation with overlaps
      layer_types: ["labels+"]
      filename_extensions: [.seg.nrrd]
    - command: napari-kconvex.write_nifti
      display_name: NIfTI
      layer_types: ["labels+"]
      filename_extensions: [.nii.gz, .nii]
    - command: napari-kconvex.write_ome_tiff
      display_name: OME-TIFF
      layer_types: ["labels+"]
      filename_extensions: [.ome.tif]
    - command: napari-kconvex.write_rois
      display_name: ImageJ ROIs
      layer_types: ["labels+"]
      filename_extensions: [.zip]
    - command: napari-kconvex.write_coco
      display_name: COCO
      layer_types: ["labels+"]
      filename_extensions: [.json]
    - command: napari-kconvex.write_geojson
      display_name: GeoJSON for QuPath
      layer_types: ["labels+"]
      filename_extensions: [.geojson]
    - command: napari-kconvex.write_csv
      display_name: table of measurements
      layer_types: ["labels+"]
      filename_extensions: [.csv]
    - command: napari-kconvex.write_dicom_seg
      display_name: DICOM SEG
      layer_types: ["labels+"]
      filename_extensions: [.dcm]
  widgets:
    - command: napari-kconvex.object
      display_name: Segment object
    - command: napari-kconvex.outline_cells
      display_name: Cells
    - command: napari-kconvex.track
      display_name: Track cells
    - command: napari-kconvex.classes
      display_name: Intensity classes
    - command: napari-kconvex.complete
      display_name: Complete shapes
    - command: napari-kconvex.import_seeds
      display_name: Import seeds
  sample_data:
    - command: napari-kconvex.phantom
      key: phantom
      display_name: Generated CT-like phantom (3D, with seeds)
    - command: napari-kconvex.lesion_sample
      key: lesions
      display_name: Generated CT-like phantom with lesions (3D)
    - command: napari-kconvex.tissue_sample
      key: tissue
      display_name: Stained tissue (real; for Cells, Teach and Intensity classes)
    - command: napari-kconvex.coin_sample
      key: coins
      display_name: Partly covered coins (real; for Complete shapes)
    - command: napari-kconvex.cell_sample
      key: cells
      display_name: Generated overlapping cells (2D, with clicks)
    - command: napari-kconvex.movie_sample
      key: movie
      display_name: Generated movie of cells (2D and time)
