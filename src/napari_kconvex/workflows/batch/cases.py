"""The cases of a study, from a manifest or a folder."""

import difflib
import os
import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from napari_kconvex.errors import InputError
from napari_kconvex.io.images import format_of, is_dicom, is_image, is_segmentation, stem
from napari_kconvex.io.read_errors import reading
from napari_kconvex.io.tables import read_table

FILE_COLUMNS = ("image", "seeds", "background", "around", "within", "probability", "settings")
COLUMNS = (*FILE_COLUMNS, "case", "series")
MAX_NAME = 100

_ROLES = {
    **dict.fromkeys(("seeds", "seed", "points", "clicks"), "seeds"),
    **dict.fromkeys(("around", "box", "lasso"), "around"),
    **{role: role for role in ("background", "within", "probability")},
}
_COMPANION = re.compile(rf"(.+)[-_. ]({'|'.join(_ROLES)}|truth|masks?|labels?)", re.IGNORECASE)
_ROLE = re.compile(rf"(.+[-_. ])?({'|'.join(_ROLES)}|truth|masks?|labels?)", re.IGNORECASE)
"""The name of a file that marks an image and is none itself."""
_NOT_IMAGES = ("SEG", "RTSTRUCT", "RTPLAN", "RTDOSE", "SR", "PR", "KO")
_SUMMARY = re.compile(r"((grand|sub)[ -]?)?(totals?|sum|mean|average|median|count|n ?=)(\W.*)?", re.IGNORECASE)
_ENDING = re.compile(r"(\.(seg|mrk|ome))?(\.nii)?\.[a-z]+[0-9]?$", re.IGNORECASE)


@dataclass(frozen=True)
class Case:
    """One image with its seeds, or one time point of it.

    Attributes
    ----------
    name
        Unique in the study. The outputs of a time point add its number.
    extras
        The manifest's other columns, which the combined table repeats.
    fault
        Why the case cannot be run, if that is already known.
    study
        The manifest, folder or image from which `find_cases` took it.
    """

    name: str
    image: Path
    seeds: Path | None = None
    background: Path | None = None
    settings: Path | None = None
    series: str | None = None
    time: int | None = None
    extras: dict[str, str] = field(default_factory=dict)
    fault: str = ""
    study: Path | None = None
    around: Path | None = None
    within: Path | None = None
    probability: Path | None = None

    @property
    def title(self) -> str:
        return self.name if self.time is None else f"{self.name}@t{self.time:03d}"

    @property
    def files(self) -> dict[str, Path]:
        return {role: path for role in FILE_COLUMNS if (path := getattr(self, role))}

    def reading(self, common: Mapping[str, Any]) -> dict[str, Any]:
        """Return the keywords of `read` for its image, given those of the whole study."""
        return {**common, "series": self.series} if self.series else dict(common)


def find_cases(source: Path, skip: Collection[Path] = ()) -> list[Case]:
    """Return the cases of a manifest, a folder of images, or one image. A folder's entries in `skip` are no cases."""
    source = source.absolute()
    if not source.exists():
        raise InputError(f"{source} does not exist; name a manifest, a folder of images, or an image.")
    if source.is_dir() and format_of(source) != "ome_zarr":
        cases = _of_folder(source, {path.resolve() for path in skip})
    else:
        cases = [Case("", source)] if is_image(source) else _of_manifest(source)
    return [replace(case, study=source) for case in _named(cases)]


def with_probabilities(cases: list[Case], pattern: str) -> list[Case]:
    """Give each case the map at `pattern`, in which {name} stands for its image's name. The maps are no cases."""
    if "{name}" not in pattern and len({case.image for case in cases}) > 1:
        raise InputError(f"The maps' pattern {pattern} lacks {{name}}; write it as maps/{{name}}_prob.tif.")
    maps = [Path(pattern.replace("{name}", stem(case.image))).absolute() for case in cases]
    files = {path.resolve() for case, path in zip(cases, maps, strict=True) if path.resolve() != case.image.resolve()}
    paired = zip(cases, maps, strict=True)
    return [replace(case, probability=path) for case, path in paired if case.image.resolve() not in files]


def _of_manifest(path: Path) -> list[Case]:
    table = read_table(path, ("image",))
    others = [name for name in table.columns if name and name not in COLUMNS]
    for name in others:
        absent = [column for column in FILE_COLUMNS if column not in table]
        word = re.sub(r"[ _-]?(file|path)(s|name)?$", "", name)
        if meant := difflib.get_close_matches(_ROLES.get(word, word), absent, 1, 0.8):
            raise InputError(f"{path} has a column '{name}' and none called '{meant[0]}'; rename it to say what it is.")
    columns = {name: table.text(name) for name in (*COLUMNS, *others) if name in table}
    cases = []
    for row, line in enumerate(table.lines):
        cells = {name: values[row] for name, values in columns.items()}
        files = {role: _beside(path, cells[role]) for role in FILE_COLUMNS if cells.get(role)}
        if _is_summary(table.rows[row], files.get("image")):
            continue
        fault = "" if "image" in files else f"Line {line} of {path.name} names no image; fill it in or delete it."
        given: dict[str, Any] = {"image": path.parent / f"line {line}", "series": cells.get("series") or None, **files}
        extras = {name: cells[name] for name in others}
        cases.append(Case(_safe(cells.get("case", "")), extras=extras, fault=fault, **given))
    if not cases:
        raise InputError(f"{path} lists no cases; add a row for each image under the header.")
    counts = Counter(case.name.casefold() for case in cases if case.name)
    if twice := [name for name, count in counts.items() if count > 1]:
        raise InputError(f"{path} calls more than one case '{twice[0]}'; give each a name of its own.")
    return cases


def _is_summary(cells: list[str], image: Path | None) -> bool:
    """Whether a row is a spreadsheet's "Total" or the like: it begins with such a word, and names no image."""
    if image is not None and (image.exists() or is_image(image)):
        return False
    return bool(_SUMMARY.fullmatch(next(filter(None, cells), "")))


def _beside(manifest: Path, text: str) -> Path:
    """A manifest written on Windows has backslashes."""
    return manifest.parent / os.path.expanduser(text.replace("\\", "/"))  # noqa: PTH111


def _of_folder(folder: Path, skip: set[Path]) -> list[Case]:
    """Pair NAME.ext or NAME_image.ext with NAME_seeds.ext, NAME_background.ext and so on.

    A folder whose only images are DICOM files is itself one image.
    """
    entries = sorted(p for p in folder.iterdir() if not p.name.startswith(".") and p.resolve() not in skip)
    loose = {path for path in entries if is_dicom(path)}
    images = [path for path in entries if path not in loose and is_image(path) and not is_segmentation(path)]
    if loose and all(_ROLE.fullmatch(stem(path)) for path in images):
        return [Case("", folder)]
    lone, series = _dicom_cases(folder, sorted(loose))
    images = sorted(images + lone)
    bases = {path: re.sub(r"[-_. ](image|img)$", "", stem(path), flags=re.IGNORECASE) for path in images}
    known = {base.casefold() for base in bases.values()}
    companions: dict[tuple[str, str], list[Path]] = defaultdict(list)
    for path in entries:
        match = _COMPANION.fullmatch(_ENDING.sub("", path.name))
        if match and (base := re.sub(r"[-_. ](image|img)$", "", match[1].casefold())) in known:
            bases.pop(path, None)
            if path.suffix.lower() not in (".raw", ".zraw"):
                companions[base, _ROLES.get(match[2].lower(), "")].append(path)
    cases = []
    for path, base in bases.items():
        found = {role: companions[base.casefold(), role] for role in _ROLES.values()}
        first: dict[str, Any] = {role: files[0] for role, files in found.items() if files}
        case = Case(_safe(base), path, **first)
        if len(rivals := max(found.values(), key=len)) > 1:
            names = " and ".join(rival.name for rival in rivals)
            case = replace(case, fault=f"Both {names} could belong to {path.name}; keep one, or write a manifest.")
        cases.append(case)
    if not cases and not series:
        raise InputError(f"{folder} holds no images; those in its subfolders need a manifest that lists them.")
    return cases + series


def _dicom_cases(folder: Path, files: list[Path]) -> tuple[list[Path], list[Case]]:
    """Sort the DICOM files that lie among other images: those that are a whole image, and a case for each series."""
    if not files:
        return [], []
    import pydicom

    by_series: dict[str | Path, list[Path]] = defaultdict(list)
    for file in files:
        try:
            with reading(file, "DICOM"), warnings.catch_warnings(action="ignore"):
                header = pydicom.dcmread(file, specific_tags=["SeriesInstanceUID", "Modality"], force=True)
                if file.name != "DICOMDIR" and header.get("Modality") not in _NOT_IMAGES:
                    by_series[header.get("SeriesInstanceUID") or file].append(file)
        except InputError:
            by_series[file].append(file)  # its case fails with the reader's message
    lone = [group[0] for group in by_series.values() if len(group) == 1]
    return lone, [Case("", folder, series=str(uid)) for uid, group in by_series.items() if len(group) > 1]


def _named(cases: list[Case]) -> list[Case]:
    """Name each case after its image, with as much of its folders, series and seeds as tells it from the others."""
    choices = [[case.name] * 5 if case.name else _names(case) for case in cases]
    levels = [0] * len(cases)
    for _ in range(4):
        counts = Counter(names[level].casefold() for names, level in zip(choices, levels, strict=True))
        levels = [level + (counts[names[level].casefold()] > 1) for names, level in zip(choices, levels, strict=True)]
    wanted = {names[level].casefold() for names, level in zip(choices, levels, strict=True)}
    uses: Counter[str] = Counter()
    named = []
    for case, names, level in zip(cases, choices, levels, strict=True):
        name = first = names[level]
        uses[first.casefold()] += 1
        while uses[first.casefold()] > 1 and (name := f"{first}_{uses[first.casefold()]}").casefold() in wanted:
            uses[first.casefold()] += 1
        named.append(replace(case, name=name))
    return named


def _names(case: Case) -> list[str]:
    own, folders = stem(case.image), case.image.parent.parts[1:]
    detail = [case.series or "", *(_ENDING.sub("", path.name) for path in (case.seeds, case.settings) if path)]
    forms = ([own], [*folders[-1:], own], [*folders[-2:], own], [own, *detail], [own])
    return [_safe("_".join(filter(None, words))) or "case" for words in forms]


def _safe(name: str) -> str:
    """Return a name that is one file name on any system."""
    name = unicodedata.normalize("NFKC", name)
    name = re.sub(r"[^\w+=(),. -]", "_", name).encode()[:MAX_NAME].decode(errors="ignore").strip(". ")
    return f"{name}_" if re.fullmatch(r"con|prn|aux|nul|(com|lpt)\d", name, re.IGNORECASE) else name
