"""Which scans a folder holds, and which patient and fold each belongs to."""

import logging
import re
from collections.abc import Collection
from hashlib import sha256
from pathlib import Path

from custom_nets.ct.scans import ScanSource, find_scans
from custom_nets.errors import InputError
from custom_nets.findings.csv_tables import read_table

logger = logging.getLogger(__name__)

FOLDS = 10
LUNA16_SUBSET = re.compile(r"subset(\d)")
TIANCHI_SUBSET = re.compile(r"(train|val|test)_subset(\d+)")


def scans_with_folds(images_dir: Path) -> tuple[list[ScanSource], dict[str, int]]:
    """A folder's scans, and the folds that its layout gives them, if that is LUNA16's or TianChi's."""
    subsets = _subsets(images_dir, LUNA16_SUBSET)
    folds = {path: int(match[1]) for path, match in subsets.items()}
    if not subsets:
        # TianChi's validation part becomes fold 0, which training holds out by default.
        subsets = _subsets(images_dir, TIANCHI_SUBSET)
        folds = {path: 1 + int(match[2]) % 9 if match[1] == "train" else 0 for path, match in subsets.items()}
    sources = find_scans(subsets or [images_dir])
    homes = {one.seriesuid: fold for one in sources for path, fold in folds.items() if _is_in(one, path)}
    if folds and (spread := [one.seriesuid for one in sources if one.seriesuid not in homes]):
        raise InputError(f"{spread[0]} lies in several subsets of {images_dir}. Keep it in one.")
    return sources, homes


def without_unlabelled_parts(images_dir: Path, sources: list[ScanSource], named: Collection[str]) -> list[ScanSource]:
    """Each of TianChi's parts has its own table, and a part without one is unlabelled, not free of nodules."""
    subsets = _subsets(images_dir, TIANCHI_SUBSET)
    parts = {one.seriesuid: match[1] for one in sources for path, match in subsets.items() if _is_in(one, path)}
    unlabelled = set(parts.values()) - {part for seriesuid, part in parts.items() if seriesuid in named}
    for part in sorted(unlabelled):
        logger.warning("Left out TianChi's %s part: no annotation names any of its scans.", part)
    return [one for one in sources if parts.get(one.seriesuid) not in unlabelled]


def _subsets(images_dir: Path, pattern: re.Pattern) -> dict[Path, re.Match]:
    folders = sorted(path for path in images_dir.glob("*subset*") if path.is_dir())
    return {path: match for path in folders if (match := pattern.fullmatch(path.name))}


def _is_in(source: ScanSource, folder: Path) -> bool:
    return source.path.absolute().is_relative_to(folder.absolute())


def assign_groups(ids: list[str], layout_folds: dict[str, int], groups: Path | None) -> dict[str, tuple[str, int]]:
    """Each scan's patient and fold. A patient's scans share a fold."""
    patients, folds = {seriesuid: seriesuid for seriesuid in ids}, layout_folds
    if groups is not None:
        table = read_table(groups, ["seriesuid", "patient"], ["fold"]).drop_duplicates()
        table = table[table.seriesuid.isin(ids)]
        if missing := sorted(set(ids) - set(table.seriesuid)):
            raise InputError(f"{groups} does not list {len(missing)} of the scans, such as {missing[0]}. Add them.")
        if table.seriesuid.duplicated().any():
            raise InputError(
                f"{groups}, line {table.seriesuid.duplicated().idxmax()}: a scan is listed twice. Keep one."
            )
        patients = dict(zip(table.seriesuid, table.patient, strict=True))
        if "fold" in table:
            folds = dict(zip(table.seriesuid, map(int, table.fold), strict=True))
    if not folds:
        shuffled = sorted(set(patients.values()), key=lambda patient: sha256(patient.encode()).digest())
        turn = {patient: index % FOLDS for index, patient in enumerate(shuffled)}
        folds = {seriesuid: turn[patient] for seriesuid, patient in patients.items()}
    fold_of_patient: dict[str, int] = {}
    for seriesuid, patient in patients.items():
        if fold_of_patient.setdefault(patient, folds[seriesuid]) != folds[seriesuid]:
            raise InputError(f"Patient {patient} is in two folds. Give each patient one fold in {groups}.")
    return {seriesuid: (patients[seriesuid], folds[seriesuid]) for seriesuid in ids}
