"""nodules.csv and scans.csv."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from custom_nets.findings.csv_tables import XYZ
from custom_nets.findings.table import COLUMNS, Nodule
from custom_nets.reports.summary import Summary

HEADINGS = dict(zip(COLUMNS, COLUMNS, strict=True)) | dict(zip("xyz", XYZ, strict=True))
_SCAN_COLUMNS = ["seriesuid", "status", "nodules", "reason", "lung_rads", "fleischner", "label", "undecided", "remarks"]
_SCAN_COLUMNS += ["lung_rads_rule", "fleischner_rule"]


def nodules_table(scans: Sequence[Summary]) -> pd.DataFrame:
    """Every finding, best first. A rejected one stays, with its `review` and no category."""
    rows = [_finding_row(scan, one) for scan in scans for one in scan.result.findings]
    table = typed_table(rows, ["seriesuid", *HEADINGS.values()])
    return table.sort_values("probability", ascending=False, kind="stable")


def scans_table(scans: Sequence[Summary]) -> pd.DataFrame:
    return typed_table([_scan_row(scan) for scan in scans], _SCAN_COLUMNS)


def _finding_row(scan: Summary, finding: Nodule) -> dict[str, Any]:
    row = {**finding.extra, **scan.about.get("identity", {}), "seriesuid": scan.seriesuid}
    row |= {heading: getattr(finding, name) for name, heading in HEADINGS.items()}
    return row | {"lung_rads": None} if finding.review == "rejected" else row


def _scan_row(scan: Summary) -> dict[str, Any]:
    row = {"seriesuid": scan.seriesuid, "status": scan.status, "reason": scan.reason, "label": scan.label}
    row |= scan.about.get("identity", {})
    if scan.failure:
        return row
    verdicts = {"lung_rads": scan.lung_rads.value, "fleischner": scan.fleischner.value}
    verdicts |= {"lung_rads_rule": scan.lung_rads.rule, "fleischner_rule": scan.fleischner.rule}
    counts = {"nodules": len(scan.standing), "undecided": scan.undecided}
    return {**row, **verdicts, **counts, "remarks": " ".join(scan.remarks)}


def typed_table(rows: list[dict[str, Any]], first: list[str]) -> pd.DataFrame:
    """`first` and then any other columns. Whole numbers stay whole beside empty cells, and all else is text."""
    columns: dict[str, pd.Series] = {}
    for name in dict.fromkeys([*first, *(name for row in rows for name in row)]):
        values = [row.get(name) for row in rows]
        kinds = {type(value) for value in values if value is not None}
        if kinds <= {int, float}:
            columns[name] = pd.Series(values, dtype="Int64" if kinds == {int} else float)
        else:
            columns[name] = pd.Series(["" if value is None else str(value) for value in values], dtype=str)
    return pd.DataFrame(columns)
