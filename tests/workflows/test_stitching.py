import numpy as np

from napari_kconvex.results.segmentation import Part
from napari_kconvex.workflows.stitching import Sighting, stitch

SEAM = 100


def seen(tile, start, stop, part_id=1):
    """A cell from column `start` to `stop`, as the tile left (0) or right (1) of the seam saw it."""
    middle = (start + stop) // 2
    box = slice(0, 10), slice(start, stop)
    part = Part(part_id, box, np.ones((10, stop - start), bool), np.array([[5, middle]]), "cell")
    return Sighting(part, (tile,), (middle + 0.5 - SEAM) * (1 if tile else -1))


def spans(*sightings, numbered=False):
    orders = [stitch(order, numbered=numbered) for order in (sightings, sightings[::-1])]
    forwards, backwards = ([(part.box[1].start, part.box[1].stop) for part in parts] for parts in orders)
    assert forwards == backwards
    return forwards


def test_a_cell_that_both_tiles_claim_is_kept_once():
    assert spans(seen(0, 88, 108), seen(1, 90, 110)) == [(88, 108)]


def test_a_cell_that_each_tile_gives_to_the_other_is_not_lost():
    assert spans(seen(0, 92, 112), seen(1, 89, 109)) == [(89, 109)]


def test_cells_that_overlap_heavily_across_a_seam_both_stay():
    both = [seen(tile, *span, number) for tile in (0, 1) for number, span in enumerate([(88, 108), (92, 112)], 1)]
    assert spans(*both) == [(88, 108), (92, 112)]


def test_one_reading_is_kept_of_a_clump_that_the_tiles_split_differently():
    assert spans(seen(0, 80, 120), seen(1, 80, 98), seen(1, 102, 120, 2)) == [(80, 98), (102, 120)]


def test_clicked_cells_are_matched_by_id_not_by_overlap():
    assert spans(seen(0, 88, 108, 7), seen(1, 89, 109, 7), seen(1, 90, 110, 3), numbered=True) == [(90, 110), (88, 108)]
