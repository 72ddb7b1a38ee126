import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from file_samples import ragged
from liver_case import case

import napari_kconvex as kc
from napari_kconvex.io.formats import html_report
from napari_kconvex.results.figures import Figures

HOSTILE = '<script>alert("肝")</script> & {0}'


class Page(HTMLParser):
    def __init__(self, result, folder):
        super().__init__()
        self.tags, self.rows, self._cell = [], [], False
        result.save(folder / "case.html")
        self.feed((folder / "case.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self.rows += [[]] * (tag == "tr")
        if tag == "td":
            self._cell = True
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        self._cell &= tag != "td"

    def handle_data(self, text):
        if self._cell:
            self.rows[-1][-1] += text

    def count(self, name):
        return sum(name in (tag, attributes.get("class")) for tag, attributes in self.tags)


def test_the_report_has_the_tables_figures_and_cut_in_one_file_and_names_stay_text(tmp_path):
    session = case()
    session.cut([[20, 0, 65.5], [20, 99, 65.5]])
    result = session.rename_object(HOSTILE)
    page, table = Page(result, tmp_path), result.measure(by="object").set_index("object")
    rows = [row for row in page.rows if row]
    assert [row[:3] for row in rows[:4]] == [
        [name, one.parent, f"{one.volume_ml:.1f}"] for name, one in table.iterrows()
    ]
    assert rows[4] == ["Remnant", f"{table.remnant_ml[HOSTILE]:.1f}", f"{table.remnant_percent[HOSTILE]:.1f}%"]
    assert rows[6] == ["tumour", "is resected", f"{table.cut_distance_mm['tumour']:.1f}"]
    assert (page.count("script"), page.count("diameter"), page.count("image")) == (0, 4, 4 * 9)
    assert page.count("cut") > 3
    assert all(value.startswith("data:") for _, found in page.tags for key, value in found.items() if key == "href")


def test_a_figure_is_hung_the_same_way_however_the_scan_is_stored():
    mask = np.zeros((12, 16, 20), np.uint8)
    mask[5:8, 4:9, 6:9] = mask[6, 5, 3:14] = mask[3:9, 5, 7] = 1

    def points(mask, direction):
        scan = kc.Scan(100 * mask, kc.Geometry((1.0,) * 3, "mm", (0, 0, 0), direction))
        result = kc.from_labels(mask, scan)
        planes, _ = Figures(result).of(result.objects[0].name)
        return [set(re.findall(r"[\d.]+,[\d.]+", re.search(r'"outline".*?/>', one.svg)[0])) for one in planes]

    plain, turned = points(mask, (1, 0, 0, 0, 1, 0, 0, 0, 1)), points(mask.T[:, ::-1], (0, 0, 1, 0, -1, 0, 1, 0, 0))
    assert all(len(a) > 8 and len(a ^ b) <= 2 for a, b in zip(plain, turned, strict=True))  # a ring starts anywhere


@pytest.mark.parametrize("shape", [(1, 1), (20, 27), (1, 8, 9), (5, 1, 7), (1, 1, 6), (4, 5, 6)])
def test_any_shape_is_pictured_with_or_without_its_image(tmp_path, shape):
    result = kc.from_labels(np.ones(shape, np.uint8), np.random.default_rng(0).normal(size=shape), spacing=1)
    assert Page(result, tmp_path).count("image") > 0
    (tmp_path / "bare").mkdir()
    page = Page(replace(result, scan=None), tmp_path / "bare")
    assert page.count("outline") > 0 == page.count("image")


def test_only_the_largest_of_many_objects_are_pictured(tmp_path, monkeypatch):
    monkeypatch.setattr(html_report, "MOST_PICTURED", 2)
    page = Page(kc.from_labels(np.arange(6).reshape(2, 3)), tmp_path)
    assert (page.count("section"), len(page.rows)) == (2, 6)


def test_cells_are_summed_up_and_an_empty_result_has_a_page(tmp_path):
    page = Page(kc.cell_phantom(n_cells=3).truth, tmp_path)
    assert page.count("img") == 1 and page.rows[1][0].startswith("area")
    (tmp_path / "case.html").unlink()
    assert not Page(ragged(ids=()), tmp_path).rows
