"""Catching tables whose ids do not name the scans that they are meant for."""

import re
import unicodedata
from collections.abc import Collection
from itertools import combinations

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


def _words(seriesuid: str) -> tuple[str, ...]:
    """Its runs of letters and its numbers. A UID is one number."""
    return tuple(word.lstrip("0") for word in re.findall(r"[^\W\d_]+|\d+(?:\.\d+)*", _loosely(seriesuid)))


def _stretches(words: tuple[str, ...]) -> list[tuple[str, ...]]:
    return [words[start:stop] for start, stop in combinations(range(len(words) + 1), 2)]


def check_near_misses(name: str, ids: Collection[str], listed: Collection[str]) -> None:
    """Catch an id that is a scan's with other punctuation, or with words added or left off, as in `case7_seg`."""
    whole = {_words(one): one for one in listed}
    partly = {stretch: one for words, one in whole.items() for stretch in _stretches(words)}
    for one in sorted(set(ids) - set(listed)):
        within = (whole[stretch] for stretch in _stretches(_words(one)) if stretch in whole)
        if near := whole.get(_words(one)) or partly.get(_words(one)) or next(within, None):
            raise InputError(
                f"{name} has the id {one}, where the scans have {near}. Spell them alike, and keep ids as text in a "
                "spreadsheet. If it is another scan's, take it out."
            )


def check_overlap(name: str, ids: Collection[str], listed: Collection[str], way_out: str) -> None:
    """A table that has rows must name at least one of the scans."""
    check_spelling(name, ids, listed)
    if ids and not set(ids) & set(listed):
        raise InputError(
            f"No id in {name} matches a scan: it has {min(ids)!r}, and the scans {min(listed)!r}. {way_out}"
        )
