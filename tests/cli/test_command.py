import io
import subprocess
import sys
from argparse import Namespace

import numba
import pytest
from small_cases import kconvex, refusal, write_case

from napari_kconvex.cli import SUBCOMMANDS
from napari_kconvex.cli.progress import COMPILING, progress_bar


def modules_after(*argv):
    code = "import sys; from napari_kconvex.cli import main; assert not main(sys.argv[1:]); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, *argv], capture_output=True, text=True, check=True)
    return set(done.stdout.splitlines()[-1].split())


def test_help_imports_no_numerical_library():
    assert not modules_after("--help") & {"numpy", "pydantic", "numba"}


def test_a_solve_imports_neither_qt_nor_what_it_does_not_use(here):
    write_case(here, "a")
    modules = modules_after("segment", "a.tif", "--seeds", "a_seeds.tif", "--out", "a.seg.nrrd", "--preview", "a.png")
    assert not modules & {"napari", "qtpy", "PyQt6", "matplotlib", "pandas", "distributed", "sklearn"}


@pytest.mark.parametrize("name", SUBCOMMANDS)
def test_every_subcommand_has_help(name, capsys):
    assert kconvex(f"{name} --help") == 0
    assert f"usage: kconvex {name}" in capsys.readouterr().out


def test_version_is_the_package_version(capsys):
    import napari_kconvex

    assert kconvex("--version") == 0
    assert capsys.readouterr().out.split() == ["kconvex", napari_kconvex.__version__]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("outline a.tif", "invalid choice"),
        ("segment a.tif --out b.tif", "--seeds"),
        ("segment a.tif --seeds s.tif --out b.tif --theta wide", "--theta"),
        ("segment a.tif --seeds s.tif --out b.tif --polarity dark", "--polarity"),
    ],
)
def test_a_wrong_command_line_is_one_line(here, capsys, line, cause):
    assert cause in refusal(line, capsys)


def test_an_interrupt_ends_without_a_traceback_or_an_output(here, monkeypatch, capsys):
    def interrupted(*args, **options):
        raise KeyboardInterrupt

    write_case(here, "a")
    monkeypatch.setattr("napari_kconvex.workflows.objects.segment", interrupted)
    assert kconvex("segment a.tif --seeds a_seeds.tif --out a.seg.nrrd") == 130
    assert capsys.readouterr().err == "kconvex: interrupted.\n"
    assert sorted(path.name for path in here.iterdir()) == ["a.tif", "a_seeds.tif"]


def test_compiling_is_explained_once_and_only_when_it_happens(capsys):
    kernels = [numba.njit(lambda x: x + 1), numba.njit(lambda x: x + 2)]
    for expected in (1, 0):
        with progress_bar(Namespace(quiet=False)):
            assert [kernel(1) for kernel in kernels] == [2, 3]
        assert capsys.readouterr().err.count(COMPILING) == expected


@pytest.mark.parametrize(
    ("terminal", "quiet", "drawn"), [(True, False, True), (True, True, False), (False, False, False)]
)
def test_the_bar_is_drawn_only_on_a_terminal(monkeypatch, terminal, quiet, drawn):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    with progress_bar(Namespace(quiet=quiet)) as progress:
        progress(0.5, "Cutting")
    assert ("50%" in screen.getvalue() and "Cutting" in screen.getvalue()) == drawn
