"""Finding the scans in files and folders, and reading them. Whatever might be a scan becomes a source."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from custom_nets.ct.checks import check_geometry, check_hounsfield
from custom_nets.ct.dicom_headers import Slice
from custom_nets.ct.dicom_series import read_series
from custom_nets.ct.dicom_sorting import Series, sort_into_series
from custom_nets.ct.frames import affine_of
from custom_nets.ct.image_files import image_id, read_image, stored_files
from custom_nets.ct.input_files import Unopened, real
from custom_nets.ct.inventory import GIVE_A_CT, take_inventory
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
        """The files on disk that hold it."""
        if self.slices:
            return sorted({one.file.on_disk for one in self.slices})
        return stored_files(self.path)

    def read(self) -> Scan:
        if self.problem:
            raise InputError(self.problem)
        name = f"Series {self.seriesuid} in {self.path}" if self.slices else str(self.path)
        try:
            image, slices = read_series(name, self.slices) if self.slices else (read_image(self.path), [])
        except MemoryError as error:
            raise InputError(f"{name} does not fit in memory. Check its header, or crop it to the chest.") from error
        return Scan(self.seriesuid, name, image, slices)


def read_scan(scan: str | Path | sitk.Image | Scan) -> Scan:
    """The one scan that a path or an image holds."""
    if isinstance(scan, Scan):
        return scan
    if isinstance(scan, sitk.Image):
        check_geometry("The image", scan.GetSize(), affine_of(scan) if scan.GetDimension() == 3 else np.zeros(0))
        return Scan("image", "The image", scan)
    sources = find_scans([scan])
    if len(sources) > 1:
        problem = next((f" {source.problem}" for source in sources if source.problem), "")
        raise InputError(
            f"{scan} holds {len(sources)} scans, and one is needed here. Give a single file or series.{problem}"
        )
    return sources[0].read()


def find_scans(paths: str | Path | Iterable[str | Path] | None) -> list[ScanSource]:
    """Every scan at or under `paths`, each with an id of its own. docs/inputs.md gives the rule."""
    found = take_inventory(map(Path, [paths] if isinstance(paths, str | Path) else paths or []))
    series = sort_into_series(found.headers)
    with_series = {folder for one in series if one.is_scan for folder in one.folders}
    sources = [ScanSource(str(image_id(path)), path) for path in found.images]
    sources += [_series_source(one, found.damaged) for one in series]
    for one in [*found.unopened, *(one for folder, one in found.damaged.items() if folder not in with_series)]:
        if one.link and one.path in with_series and not image_id(Path(one.link)):
            logger.warning("Skipped: %s", one.problem)  # if it was a slice, the series' own checks see the gap
        else:
            place = real(one.path) / one.link
            sources.append(ScanSource(image_id(place) or str(place), one.path, problem=one.problem))
    return _with_distinct_ids(sources)


def _series_source(series: Series, damaged: dict[Path, Unopened]) -> ScanSource:
    if not series.is_scan:
        problem = f"{series.home} holds only {series.content}. {GIVE_A_CT}"
    elif series.unplaced:
        problem = (
            f"{series.unplaced[0].file.path} does not say where its pixels lie: it lacks a position, an orientation or "
            "a spacing. Export the series again, with those kept."
        )
    else:
        problem = next((damaged[folder].problem for folder in sorted(series.folders & damaged.keys())), "")
    return ScanSource(series.seriesuid, series.home, series.stack, problem or None)


def _with_distinct_ids(sources: list[ScanSource]) -> list[ScanSource]:
    """Sources that share an id are named instead by their paths from the folder that holds them all."""
    by_id, distinct = defaultdict(list), dict[str, ScanSource]()
    for source in sources:
        by_id[source.seriesuid].append(source)
    for seriesuid, group in sorted(by_id.items(), key=lambda entry: len(entry[1]) > 1):
        paths = [Path(os.path.abspath(source.path)) for source in group]  # noqa: PTH100
        common = Path(os.path.commonpath(paths))
        for source, path in zip(group, paths, strict=True):
            stem = seriesuid if path == common else path.relative_to(common).as_posix()
            name = next(one for one in chain([stem], (f"{stem} ({n})" for n in count(2))) if one not in distinct)
            if name != seriesuid:
                logger.warning("Several scans have the same id, %s, so %s is called %s.", seriesuid, source.path, name)
            distinct[name] = replace(source, seriesuid=name)
    return list(distinct.values())
