import pytest
from qtpy.QtWidgets import QWidget

from napari_kconvex.widgets.controls.redraw import RedrawHold


class Window(QWidget):
    paints = 0

    def paintEvent(self, event):
        self.paints += 1


@pytest.mark.parametrize("released", [True, False])
def test_a_held_redraw_comes_on_release_or_when_the_time_is_up(qtbot, released):
    window = Window()
    qtbot.addWidget(window)
    with qtbot.waitExposed(window):
        window.show()
    qtbot.wait(50)
    hold = RedrawHold.of(window)
    for _ in range(2):
        before = window.paints
        hold.hold(60_000 if released else 500)
        window.update()
        qtbot.wait(20)
        assert window.paints == before
        if released:
            RedrawHold.of(window).release()
        qtbot.waitUntil(lambda before=before: window.paints > before)
