"""The checkout's own environment, `.venv`, on any system. This needs only the standard library."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")


def run(*command: object, **options: object) -> None:
    """Run a command, and end with its status if it fails."""
    if status := subprocess.call([str(word) for word in command], **options):
        sys.exit(status)


def install(extra: str) -> None:
    """Install the package, editable, with one of its extras."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("napari-kconvex needs Python 3.11 or later.")
    if not any(PROGRAMS.glob("uv*")):
        venv.create(ROOT / ".venv", with_pip=True, symlinks=os.name != "nt")
        run(PROGRAMS / "python", "-m", "pip", "install", "--quiet", "uv")
    run(PROGRAMS / "uv", "pip", "install", "--quiet", "--python", ROOT / ".venv", "--editable", f".[{extra}]", cwd=ROOT)
