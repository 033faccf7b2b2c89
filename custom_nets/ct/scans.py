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
from custom_nets.ct.dicom_headers import Header, Slice, read_header
from custom_nets.ct.dicom_series import SAME_POSITION_MM, main_stack, read_series
from custom_nets.ct.frames import affine_of
from custom_nets.ct.image_files import image_id, read_image, stored_files
from custom_nets.errors import InputError

logger = logging.getLogger(__name__)

GIVE_A_CT = "Give a chest CT: a DICOM series' folder, or a NIfTI, MetaImage or NRRD file."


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
        return stored_files(self.path)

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
    series: dict[str, dict[Path, Header]] = defaultdict(dict)
    damaged: dict[Path, str] = {}
    for file in files_under(path):
        try:
            if seriesuid := image_id(file):
                sources.append(ScanSource(seriesuid, file))
            elif header := read_header(file):
                series[header.seriesuid][file] = header
        except InputError as error:
            damaged[file.parent] = str(error)
    sources += _dicom_sources(series, damaged)
    problem = f"{path} holds no scan. {GIVE_A_CT}" if path.exists() else f"{path} does not exist."
    return sources or [ScanSource(str(path.resolve()), path, problem=problem)]


def _dicom_sources(series: dict[str, dict[Path, Header]], damaged: dict[Path, str]) -> list[ScanSource]:
    """Each CT volume. Other series are skipped beside one, and fail otherwise, so that no patient drops out unseen."""
    sources, others, served = [], [], set[Path | str]()
    for seriesuid, headers in series.items():
        folders, first = {file.parent for file in headers}, next(iter(headers.values()))
        home, slices = (
            Path(os.path.commonpath(list(folders))),
            [one for header in headers.values() for one in header.slices],
        )
        stack = main_stack(slices) if slices else []
        if stack and np.linalg.norm(stack[-1].position - stack[0].position) > SAME_POSITION_MM:
            # A damaged file may be a slice of any series beside it.
            problem = next((damaged[folder] for folder in folders if folder in damaged), None)
            sources.append(ScanSource(seriesuid, home, stack, problem))
            served |= {*folders, first.patient}
        else:
            kind = "a single CT slice" if stack else f"{first.kind} images that form no CT volume"
            others.append((seriesuid, home, first.patient, kind))
    for folder in sorted(damaged.keys() - served):
        sources.append(ScanSource(str(folder.resolve()), folder, problem=damaged[folder]))
    for seriesuid, home, patient, kind in others:
        if served & {home, patient}:
            logger.info("Skipped series %s in %s: %s.", seriesuid, home, kind)
        else:
            sources.append(ScanSource(seriesuid, home, problem=f"{home} holds only {kind}. {GIVE_A_CT}"))
    return sources
