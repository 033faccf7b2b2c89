"""Refusing tables that would give a plausible but wrong score."""

from custom_nets.errors import InputError
from custom_nets.findings.ids import check_overlap

MAX_SHARE_WITHOUT_MARKS = 1 / 3


def check_predictions(
    name: str, predicted: set[str], scan_list: list[str], known: set[str], allow_unmatched: bool, allow_unmarked: bool
) -> None:
    """`known` are the ids of the reference tables, so predictions for other subsets pass."""
    listed = set(scan_list)
    check_overlap(name, predicted, listed, "Give the scan list that these predictions are for.")
    if (unmatched := predicted - listed - known) and not allow_unmatched:
        raise InputError(
            f"{len(unmatched)} ids in {name} match nothing in the scan list or the reference, such as "
            f"{min(unmatched)!r}. Correct them, or pass `--allow-unmatched` to leave them out."
        )
    if scan_list[0] not in predicted | known and not allow_unmarked:
        raise InputError(
            f"The scan list starts with {scan_list[0]!r}, which no table has. If that is a title, put the header "
            "seriesuid below it. If it is a scan with no mark, pass `--allow-unmarked`."
        )
    if len(listed - predicted) > MAX_SHARE_WITHOUT_MARKS * len(listed) and not allow_unmarked:
        raise InputError(
            f"The scan list has {len(listed)} scans, and {name} has marks in only {len(listed & predicted)}. List only "
            "the scans that were searched, or pass `--allow-unmarked` to count every nodule of the rest as missed."
        )
