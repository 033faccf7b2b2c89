"""Catching tables whose ids do not name the scans that they are meant for."""

import re
import unicodedata
from collections.abc import Collection

from custom_nets.errors import InputError


def _loosely(seriesuid: str) -> str:
    """An id without what typing and spreadsheets change: case, accents' encoding, a file's ending, leading zeros."""
    return re.sub(r"^0+|\.(nii|nii\.gz|mh[ad]|nrrd|nhdr)$", "", unicodedata.normalize("NFC", seriesuid).casefold())


def check_spelling(name: str, ids: Collection[str], listed: Collection[str]) -> None:
    """Catch ids that nearly name a scan, which would then pass for one without findings."""
    unmatched = {_loosely(one): one for one in set(listed) - set(ids)}
    for one in sorted(set(ids) - set(listed)):
        if _loosely(one) in unmatched:
            raise InputError(
                f"{name} has the id {one}, where the scans have {unmatched[_loosely(one)]}. "
                "Spell them alike, and keep that column as text in a spreadsheet."
            )


def check_overlap(name: str, ids: Collection[str], listed: Collection[str], way_out: str) -> None:
    """A table that has rows must name at least one of the scans."""
    check_spelling(name, ids, listed)
    if ids and not set(ids) & set(listed):
        raise InputError(
            f"No id in {name} matches a scan: it has {min(ids)!r}, and the scans {min(listed)!r}. {way_out}"
        )
