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


def scans_with_folds(images_dir: Path, annotated: Collection[str]) -> tuple[list[ScanSource], dict[str, int]]:
    """The scans to prepare, and the folds that the folder's layout gives them, if it is LUNA16's or TianChi's."""
    folders = sorted(path for path in images_dir.glob("*subset*") if path.is_dir())
    luna16 = {path: int(match[1]) for path in folders if (match := LUNA16_SUBSET.fullmatch(path.name))}
    tianchi = {path: match for path in folders if (match := TIANCHI_SUBSET.fullmatch(path.name))}
    # TianChi's validation part becomes fold 0, which training holds out by default.
    subsets = luna16 or {path: 1 + int(match[2]) % 9 if match[1] == "train" else 0 for path, match in tianchi.items()}
    if not subsets:
        return find_scans([images_dir]), {}
    sources = find_scans(subsets)
    home = {one.seriesuid: next(path for path in subsets if one.path.is_relative_to(path)) for one in sources}
    if not luna16:
        # Each part has its own table, and a part without one is unlabelled, not free of nodules.
        labelled = {tianchi[path][1] for seriesuid, path in home.items() if seriesuid in annotated}
        for part in sorted({match[1] for match in tianchi.values()} - labelled):
            logger.warning("Left out TianChi's %s part: no annotation names any of its scans.", part)
        sources = [one for one in sources if tianchi[home[one.seriesuid]][1] in labelled]
    return sources, {seriesuid: subsets[path] for seriesuid, path in home.items()}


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
