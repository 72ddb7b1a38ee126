"""Draw docs/images/tracking.jpg from a generated movie."""

from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

import napari_kconvex as kc
from napari_kconvex.results.colours import colour_of

movie, _ = kc.movie_phantom(1, n_cells=7, shape=(140, 140))
tracks = kc.track(movie)
frames = Figure((9.0, 3.4), layout="constrained")
for axes, time in zip(frames.subplots(1, 3), (3, 13, 23), strict=True):
    axes.imshow(movie.data[time], cmap="gray", vmin=0, vmax=170)
    axes.set(title=f"frame {time}", xticks=[], yticks=[])
    cells = tracks[time]
    for part in cells.parts:
        _, _, y, x = tracks.points[(tracks.points[:, 0] == part.id) & (tracks.points[:, 1] <= time)][-10:].T
        axes.contour(cells.mask(part.id), [0.5], colors=[colour_of(part)], linewidths=1.2)
        axes.plot(x, y, color=colour_of(part), linewidth=1)
        axes.text(x[-1], y[-1], str(part.id), color="white", ha="center", va="center", fontsize=9)
plot = tracks.plot()
plot.set_size_inches(4.4, 3.4)
pictures = [np.asarray(canvas.buffer_rgba()) for canvas in map(FigureCanvasAgg, (frames, plot)) if not canvas.draw()]
Image.fromarray(np.hstack(pictures)[..., :3]).save(Path(__file__).parents[1] / "images" / "tracking.jpg", quality=85)
