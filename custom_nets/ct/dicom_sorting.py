"""Sorting DICOM files into series, and telling scans from what comes with them."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from custom_nets.ct.dicom_conditions import SAME_POSITION_MM
from custom_nets.ct.dicom_headers import Header, Slice
from custom_nets.ct.dicom_kinds import CT, PROJECTION, SCOUT
from custom_nets.ct.input_files import real

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Series:
    """The files of one series."""

    headers: list[Header]

    @property
    def seriesuid(self) -> str:
        """Its SeriesInstanceUID, or without one its folder's name and its SeriesNumber."""
        first = self.headers[0]
        return first.seriesuid or "-".join(filter(None, [real(first.file.path.parent).name, first.series_number]))

    @cached_property
    def folders(self) -> set[Path]:
        return {header.file.path.parent for header in self.headers}

    @cached_property
    def home(self) -> Path:
        """The folder or zip that holds all of it. A zipped copy beside the files does not move that."""
        loose = [header for header in self.headers if header.file.member is None]
        places = {header.file.folder for header in loose or self.headers}
        return Path(os.path.commonpath(places if len(places) == 1 else [place.absolute() for place in places]))

    @cached_property
    def stack(self) -> list[Slice]:
        """Its CT slices in order along their normal, less a lone reference picture that lies across them."""
        slices = [one for header in self.headers for one in header.slices]
        if not slices:
            return []
        normals = np.cross(*np.array([one.steps for one in slices]).transpose(2, 0, 1))
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        normal = normals[np.abs(normals @ np.linalg.eigh(normals.T @ normals)[1][:, -1]).argmax()]
        across = np.abs(normals @ normal) < 0.5
        if len({slices[index].position.tobytes() for index in np.flatnonzero(across)}) == 1:
            slices = [one for one, is_across in zip(slices, across, strict=True) if not is_across]
        return sorted(slices, key=lambda one: float(one.position @ normal))

    @property
    def unplaced(self) -> list[Header]:
        """CT images that do not say where they lie."""
        return [header for header in self.headers if header.kind == CT and not header.slices]

    @cached_property
    def is_scan(self) -> bool:
        """Whether it has CT images at more than one place."""
        if self.stack and np.ptp([one.position for one in self.stack], axis=0).max() > SAME_POSITION_MM:
            return True
        return bool(self.stack) + sum(header.frames for header in self.unplaced) > 1

    @property
    def content(self) -> str:
        """What a series that is no scan holds."""
        kinds = {header.kind for header in self.headers}
        return "a single CT slice" if CT in kinds else f"{min(kinds)} images that form no CT volume"

    @property
    def studies(self) -> set[tuple[str, str | Path]]:
        return {(header.patient, header.study or header.file.path.parent) for header in self.headers}


def sort_into_series(headers: Iterable[Header]) -> list[Series]:
    """Every scan, and every other series that does not merely come with a scan."""
    groups = defaultdict(list)
    for header in headers:
        series = header.seriesuid or (header.file.path.parent, header.study, header.series_number)
        groups[header.patient, series].append(header)
    all_series, kept = [Series(group) for group in groups.values()], []
    scanned = {key for one in all_series if one.is_scan for key in (*one.studies, *_patient_and_folders(one))}
    for one in all_series:
        # What a CT scanner made is the trace of a scan, so that scan must be there. Patients can share an id.
        from_scanner = any(header.kind in (CT, SCOUT, PROJECTION) for header in one.headers)
        if one.is_scan or scanned.isdisjoint(one.studies if from_scanner else _patient_and_folders(one)):
            kept.append(one)
        else:
            logger.info("Skipped series %s in %s: %s.", one.seriesuid, one.home, one.content)
    return kept


def _patient_and_folders(series: Series) -> list[str | Path]:
    return [*series.folders, *filter(None, [series.headers[0].patient])]
