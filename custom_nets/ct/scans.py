"""Finding the scans in files and folders, and reading them."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from custom_nets.ct.checks import check_geometry, check_hounsfield
from custom_nets.ct.dicom_headers import Slice, read_header
from custom_nets.ct.dicom_series import SAME_POSITION_MM, main_stack, read_series
from custom_nets.ct.frames import affine_of
from custom_nets.ct.image_files import image_id, read_image
from custom_nets.errors import InputError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scan:
    """A CT volume in Hounsfield units, on its own grid.

    Attributes:
        name: what messages call it.
        slices: its DICOM slices; empty for other formats.
    """

    seriesuid: str
    name: str
    image: sitk.Image
    slices: list[Slice] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_hounsfield(self.name, sitk.GetArrayViewFromImage(self.image))


@dataclass(frozen=True)
class ScanSource:
    """A scan that has not been read yet. One with a `problem` raises it when read, so that a batch can go on."""

    seriesuid: str
    path: Path
    slices: list[Slice] = field(default_factory=list)
    problem: str | None = None

    @property
    def files(self) -> list[Path]:
        if self.slices:
            return sorted({one.path for one in self.slices})
        return [file for file in (self.path, *map(self.path.with_suffix, (".raw", ".zraw"))) if file.is_file()]

    def read(self) -> Scan:
        if self.problem:
            raise InputError(self.problem)
        if self.slices:
            name = f"Series {self.seriesuid} in {self.path}"
            return Scan(self.seriesuid, name, *read_series(name, self.slices))
        return Scan(self.seriesuid, str(self.path), read_image(self.path))


def find_scans(paths: str | Path | Iterable[str | Path] | None) -> list[ScanSource]:
    """Every image file and CT series at or under `paths`."""
    by_id: dict[str, ScanSource] = {}
    for path in dict.fromkeys(map(Path, [paths] if isinstance(paths, str | Path) else paths or [])):
        for source in _sources(path):
            first = by_id.setdefault(source.seriesuid, source)
            if first.path.resolve() != source.path.resolve():
                raise InputError(
                    f"{first.path} and {source.path} have the same id, {source.seriesuid}. "
                    "Rename one, or run them separately."
                )
    return list(by_id.values())


def read_scan(scan: str | Path | sitk.Image | Scan) -> Scan:
    """The one scan that a path or an image holds."""
    if isinstance(scan, Scan):
        return scan
    if isinstance(scan, sitk.Image):
        check_geometry("The image", scan.GetSize(), affine_of(scan) if scan.GetDimension() == 3 else np.zeros(0))
        return Scan("image", "The image", scan)
    sources = find_scans([scan])
    if len(sources) > 1:
        raise InputError(f"{scan} holds {len(sources)} scans, and one is needed here. Give a single file or series.")
    return sources[0].read()


def files_under(path: Path) -> Iterator[Path]:
    """Files in name order, through linked folders once each, without hidden ones such as macOS's `._` copies."""
    if path.is_file():
        yield path
    seen = set()
    for folder, subfolders, names in os.walk(path, followlinks=True):
        seen.add(os.path.realpath(folder))
        visible = (name for name in sorted(subfolders) if not name.startswith("."))
        subfolders[:] = [name for name in visible if os.path.realpath(Path(folder, name)) not in seen]
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))


def _sources(path: Path) -> list[ScanSource]:
    sources: list[ScanSource] = []
    series: dict[str, list[Slice]] = defaultdict(list)
    skipped: dict[str, str] = {}
    damaged: dict[Path, str] = {}
    for file in files_under(path):
        if seriesuid := image_id(file):
            sources.append(ScanSource(seriesuid, file))
            continue
        try:
            header = read_header(file)
        except InputError as error:
            damaged[file.parent] = str(error)
            continue
        if header and header.slices:
            series[header.seriesuid] += header.slices
        elif header:
            skipped[header.seriesuid] = f"{header.kind} images that form no CT volume"
    explained = set()
    for seriesuid, slices in series.items():
        stack, folders = main_stack(slices), {one.path.parent for one in slices}
        if np.linalg.norm(stack[-1].position - stack[0].position) <= SAME_POSITION_MM:
            skipped[seriesuid] = "a single CT slice"
            continue
        # A damaged file may be a slice of any series beside it.
        problem = next((damaged[folder] for folder in folders if folder in damaged), None)
        explained |= folders
        skipped.pop(seriesuid, None)
        sources.append(ScanSource(seriesuid, Path(os.path.commonpath(list(folders))), stack, problem))
    sources += [ScanSource(str(folder), folder, problem=damaged[folder]) for folder in damaged.keys() - explained]
    if not sources:
        return [ScanSource(str(path), path, problem=_nothing_found(path, set(skipped.values())))]
    for seriesuid, kind in skipped.items():
        logger.info("Skipped series %s in %s: %s.", seriesuid, path, kind)
    return sources


def _nothing_found(path: Path, kinds: set[str]) -> str:
    if not path.exists():
        return f"{path} does not exist."
    found = f"only {' and '.join(sorted(kinds))}" if kinds else "no scan"
    return f"{path} holds {found}. Give a chest CT: a DICOM series' folder, or a NIfTI, MetaImage or NRRD file."
