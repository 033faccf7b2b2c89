"""What two scans' headers say of how they belong together."""

from contextlib import suppress
from datetime import date, datetime

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset

from custom_nets.ct.location import stated_thickness
from custom_nets.ct.scans import Scan
from custom_nets.errors import InputError

DATES = ("StudyDate", "SeriesDate", "AcquisitionDate")


def check_pair(prior: Scan, current: Scan, *, same_patient: bool) -> None:
    """Refuse one scan given twice, and patient ids that differ unless `same_patient`."""
    before, now = _header(prior), _header(current)
    same_series = now.get("SeriesInstanceUID") and all(
        before.get(key) == now.get(key) for key in ("SeriesInstanceUID", *DATES)
    )
    if same_series or _holds_the_same_values(prior.image, current.image):
        raise InputError(f"{prior.name} and {current.name} are the same scan. Give an earlier and a later one.")
    ids = {str(header.get("PatientID") or "").strip() for header in (before, now)} - {""}
    if len(ids) > 1 and not same_patient:
        raise InputError(
            f"{prior.name} and {current.name} have different patient ids. "
            "If they are of one person, as after anonymising, pass `--same-patient`."
        )


def days_between(prior: Scan, current: Scan) -> int | None:
    """None unless both have a date. Equal dates count as none, since anonymisers give every scan the same."""
    before, now = _date(prior), _date(current)
    if before and now and now < before:
        raise InputError(
            f"The current scan is dated {(before - now).days} days before the prior one. Give the earlier scan first, "
            "or if anonymising has shifted the dates, pass `--days`."
        )
    return (now - before).days or None if before and now else None


def slice_thickness(scan: Scan) -> float:
    """The coarsest spacing, or the header's thickness if the slices overlap."""
    return max(*scan.image.GetSpacing(), stated_thickness(scan))


def _header(scan: Scan) -> Dataset:
    return scan.slices[0].header() if scan.slices else Dataset()


def _date(scan: Scan) -> date | None:
    header = _header(scan)
    for keyword in DATES:
        with suppress(ValueError):
            return datetime.strptime(str(header.get(keyword)).replace(".", ""), "%Y%m%d").date()
    return None


def _holds_the_same_values(first: sitk.Image, second: sitk.Image) -> bool:
    """In whatever order, so that a converted or reoriented copy counts."""
    voxels = [sitk.GetArrayViewFromImage(one).ravel() for one in (first, second)]
    if len(voxels[0]) != len(voxels[1]) or voxels[0].sum(dtype=float) != voxels[1].sum(dtype=float):
        return False
    return np.array_equal(np.sort(voxels[0]), np.sort(voxels[1]))
