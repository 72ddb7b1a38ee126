"""The progress bar, and the message that says why a first run is slow."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from napari_kconvex.progress import Progress, silent

COMPILING = "Compiling the solver for this computer. This happens once; later runs start at once."


@contextmanager
def progress_bar(args: Namespace) -> Iterator[Progress]:
    """Yield a callback that draws a bar on standard error, if that is a terminal and `--quiet` is not given."""
    if args.quiet:
        yield silent
        return
    from numba.core import event
    from tqdm import tqdm

    class FirstCompile(event.Listener):
        """Numba sends the event only for code that it does not find in its cache."""

        said = False

        def on_start(self, _: event.Event) -> None:
            if not self.said:
                self.said = True
                tqdm.write(COMPILING, file=sys.stderr)

        def on_end(self, _: event.Event) -> None:
            pass

    layout = "{percentage:3.0f}% |{bar:24}| {elapsed} {desc}"
    with (
        tqdm(total=1.0, bar_format=layout, disable=None, leave=False, miniters=0) as bar,
        event.install_listener("numba:compile", FirstCompile()),
    ):

        def show(share: float, step: str) -> None:
            if not bar.disable:
                bar.update(min(max(share, 0), 1) - bar.n)
                bar.set_description_str(step, refresh=step != bar.desc)

        yield show
