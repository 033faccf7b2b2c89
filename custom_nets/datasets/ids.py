"""Catching tables whose ids do not name the scans that they are meant for."""

from collections.abc import Collection

from custom_nets.errors import InputError


def check_spelling(name: str, ids: Collection[str], listed: Collection[str]) -> None:
    """Catch ids that are a listed scan's but for leading zeros, which spreadsheets drop."""
    unmatched = {one.lstrip("0"): one for one in set(listed) - set(ids)}
    for one in sorted(set(ids) - set(listed)):
        if one.lstrip("0") in unmatched:
            raise InputError(
                f"{name} has the id {one}, where the scans have {unmatched[one.lstrip('0')]}. "
                "Spell them alike, and keep that column as text in a spreadsheet."
            )


def check_overlap(name: str, ids: Collection[str], listed: Collection[str], way_out: str) -> None:
    """A table that has rows must name at least one of the scans."""
    check_spelling(name, ids, listed)
    if ids and not set(ids) & set(listed):
        raise InputError(
            f"No id in {name} matches a scan: it has {min(ids)!r}, and the scans {min(listed)!r}. {way_out}"
        )
