"""What `--identify` copies from a scan's headers."""

import re

from custom_nets.ct.dicom_headers import Slice

KEYWORDS = {"patient_id": "PatientID", "study_date": "StudyDate", "series_description": "SeriesDescription"}


def identity_of(slices: list[Slice]) -> dict[str, str]:
    """By the name of its column. It is empty for a scan that is not DICOM."""
    if not slices:
        return {}
    header = slices[0].header()
    identity = {column: " ".join(str(header.get(keyword) or "").split()) for column, keyword in KEYWORDS.items()}
    return identity | {"study_date": re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", identity["study_date"])}
