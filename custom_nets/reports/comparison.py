"""The output folder of `nodules compare`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from custom_nets.ct.frames import AIR_HU
from custom_nets.errors import InputError
from custom_nets.files import read_json, write_json
from custom_nets.findings.csv_tables import write_table
from custom_nets.findings.table import Nodule
from custom_nets.measuring.change import CHANGES, Change, follow_up_lung_rads
from custom_nets.measuring.comparison import Comparison
from custom_nets.measuring.following import Visit
from custom_nets.reports.close_views import close_views, view_width
from custom_nets.reports.exports import EXPORTS, write_exports
from custom_nets.reports.page import write_page
from custom_nets.reports.tables import HEADINGS, typed_table
from custom_nets.reports.upright import Upright

FORMAT_VERSION = 1
MANIFEST, TABLE, PAGE, SCANS = "comparison.json", "changes.csv", "report.html", ("prior", "current")
_CHANGE_COLUMNS = ("change", "volume_change", "doubling_days", "mean_mm_change", "reason")


def check_free(folder: Path) -> None:
    """Only an earlier comparison is ever replaced."""
    if (folder / MANIFEST).is_file():
        if read_json(folder / MANIFEST).get("format_version", 1) > FORMAT_VERSION:
            raise InputError(f"{folder} was written by a later version of Nodule Zoo. Choose another folder.")
    elif taken := [name for name in (TABLE, PAGE, *SCANS) if (folder / name).exists()]:
        raise InputError(f"{folder / taken[0]} exists and is no part of a comparison. Choose another folder.")


def write_comparison(folder: Path, comparison: Comparison, visits: Sequence[Visit], origins: Sequence[dict]) -> None:
    """`visits` and `origins` are the prior scan's and the current one's. An origin is for `write_exports`."""
    for name in (TABLE, PAGE, *(f"{scan}/{one}" for scan in SCANS for one in EXPORTS)):
        (folder / name).unlink(missing_ok=True)  # or a killed run would leave two comparisons mixed
    results = comparison.prior, comparison.current
    manifest: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "days": comparison.days,
        "fit": round(comparison.fit, 3),
    }
    manifest |= {"lung_rads": comparison.lung_rads.value, "rule": comparison.lung_rads.rule}
    for name, visit, result, origin in zip(SCANS, visits, results, origins, strict=True):
        manifest[name] = {
            "seriesuid": result.seriesuid,
            "slice_mm": visit.slice_mm,
            "incomplete": result.incomplete,
        } | origin
    write_json(folder / MANIFEST, manifest)
    remarks = []
    for name, visit, result, origin in zip(SCANS, visits, results, origins, strict=True):
        data = {"scan": visit.scan, "findings": result.findings, "incomplete": result.incomplete}
        remarks += [f"The {name} scan: {one}" for one in write_exports(folder / name, data, **origin)]
    images = [Upright.of(visit.scan.image, AIR_HU) for visit in visits]
    counts = Counter(one.change for one in comparison.changes if one.latest.review != "rejected")
    write_page(
        folder / PAGE,
        "comparison.html",
        comparison=comparison,
        scans={name: manifest[name] for name in SCANS},
        counts={name: counts[name] for name in CHANGES if counts[name]},
        remarks=remarks,
        rules=[follow_up_lung_rads(one, comparison.days).rule for one in comparison.changes],
        views=[_side_by_side(one, visits, images) for one in comparison.changes],
    )
    write_table(changes_table(comparison), folder / TABLE)


def changes_table(comparison: Comparison) -> pd.DataFrame:
    """A row for each change: the current finding's columns, the prior's, and the change's own."""

    def columns(prefix: str, seriesuid: str, finding: Nodule | None) -> dict[str, Any]:
        fields = {prefix + heading: getattr(finding, name, None) for name, heading in HEADINGS.items()}
        return {f"{prefix}seriesuid": seriesuid} | fields

    rows = [
        columns("", comparison.current.seriesuid, one.current)
        | columns("prior_", comparison.prior.seriesuid, one.prior)
        | {name: getattr(one, name) for name in _CHANGE_COLUMNS}
        for one in comparison.changes
    ]
    return typed_table(rows, [*columns("", "", None), *columns("prior_", "", None), *_CHANGE_COLUMNS])


def _side_by_side(change: Change, visits: Sequence[Visit], images: Sequence[Upright]) -> list[tuple[dict, dict]]:
    """The axial and the coronal stacks of the prior and the current scan, at one scale and starting on one plane."""
    x, y, z = change.looked_at or change.latest.centre
    findings = [one or Nodule(x, y, z, change.latest.diameter_mm, 0) for one in (change.prior, change.current)]
    width = max(map(view_width, findings))
    before, now = (
        close_views(one.scan, hu, at, width)[:2] for one, hu, at in zip(visits, images, findings, strict=True)
    )
    start = (now if change.current else before)[0]["start"]
    before[0]["start"] = now[0]["start"] = start
    return list(zip(before, now, strict=True))
