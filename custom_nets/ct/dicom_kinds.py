"""Telling a CT cross-section from the other pictures that a scanner or an archive makes."""

import re

import numpy as np
import pydicom

CT, SCOUT, PROJECTION, CAPTURE = "CT", "scout", "MIP or MinIP", "captured"
# A word of its own, or a capital after a small letter, as in LungMIP.
_PROJECTION = re.compile(r"((?<![A-Z])|(?-i:(?<=[a-z])(?=M)))(M|MIN.?|MAX.?)IPS?(?![A-Z])", re.IGNORECASE)


def text_of(dataset: pydicom.Dataset, keyword: str) -> str:
    value = dataset.get(keyword)
    return "" if value is None else str(value)


def kind_of(dataset: pydicom.Dataset) -> str:
    """One of the kinds above, or another modality."""
    image_type = text_of(dataset, "ImageType")
    if (modality := text_of(dataset, "Modality") or CT) != CT:
        return modality
    if "LOCALIZER" in image_type:
        return SCOUT
    if "SCREEN SAVE" in image_type or dataset.get("SamplesPerPixel", 1) != 1:
        return CAPTURE
    labels = f"{image_type} {text_of(dataset, 'VolumeBasedCalculationTechnique')}"
    # "Thin slices for MIP" are the scan itself.
    if _PROJECTION.search(labels) or (
        _PROJECTION.search(text_of(dataset, "SeriesDescription"))
        and not ("ORIGINAL" in image_type and float(dataset.get("SliceThickness") or np.inf) < 3)
    ):
        return PROJECTION
    return CT
