"""`python -m napari_kconvex.cli` is the kconvex command."""

import sys

from napari_kconvex.cli import main

if __name__ == "__main__":
    sys.exit(main())
