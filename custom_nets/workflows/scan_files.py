"""Writing one scan's folder: when it is searched, after a review, and when an earlier version wrote it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from custom_nets.ct.location import counted_as, widest_uneven_gap
from custom_nets.findings.result import Data, ScanResult
from custom_nets.findings.saved import SavedScan
from custom_nets.reports.earlier_page import read_earlier_page
from custom_nets.reports.exports import rewrite_exports, write_exports
from custom_nets.reports.page import write_page
from custom_nets.reports.pictures import PAGE, Pictures, draw_pictures, read_pictures, write_thumbnail, write_views
from custom_nets.reports.summary import Summary

OUTDATED = "outdated"
"""An empty file that stands in a scan's folder for as long as its other files lag behind its review."""


def write_scan(folder: Path, data: Data, fingerprint: dict[str, str], about: dict[str, Any]) -> None:
    """`about` has `model`, `threshold` (None if the places were given) and `seen_in_training`."""
    scan, pictures = data["scan"], draw_pictures(data)
    about = about | {
        "size": scan.image.GetSize(),
        "spacing": scan.image.GetSpacing(),
        "widest_gap": widest_uneven_gap(scan),
        "counted": counted_as(scan),
        "lungs_only": data.get("searched") is not None,
        "not_written": write_exports(folder, data, about["model"], about["threshold"], about.get("model_version")),
    }
    saved = SavedScan(folder, ScanResult.of(data), fingerprint, about)
    write_views(folder, pictures)
    _write_pages(saved, pictures)
    saved.write_result()


def rewrite_scan(saved: SavedScan) -> dict[str, Any]:
    """Make a scan's files follow its review, from the folder alone. Returns its `about`, with what did not follow."""
    problems = rewrite_exports(saved.path, Summary.of(saved).result)
    updated = replace(saved, about=saved.about | {"not_rewritten": problems})
    _write_pages(updated, read_pictures(saved.path))
    if problems != saved.about.get("not_rewritten", []):
        updated.write_result()
    return updated.about


def page_content(saved: SavedScan, pictures: Pictures | None) -> dict[str, Any]:
    """What the template scan.html takes."""
    return {"scan": Summary.of(saved), "original": saved.result.findings, "pictures": pictures}


def upgraded(saved: SavedScan) -> tuple[SavedScan, Pictures | None]:
    """A scan of format version 1, with all that its page adds to its marks."""
    try:
        page = (saved.path / PAGE).read_text("utf-8")
        findings, about, pictures = read_earlier_page(page, saved.result.findings)
    except (FileNotFoundError, ValueError):
        return replace(saved, about={"earlier_version": True}), None
    return replace(
        saved, result=replace(saved.result, findings=findings), about=about | {"earlier_version": True}
    ), pictures


def migrate(saved: SavedScan) -> SavedScan:
    """Add what version 2 has to a folder of version 1. Its page, markups and SR stay as they are until a decision."""
    saved, views = upgraded(saved)
    if views:
        write_views(saved.path, views)
    if pictures := read_pictures(saved.path):
        write_thumbnail(saved.path, pictures, Summary.of(saved).worst_index)
    saved.write_result()  # last, so that a migration that is killed is done again
    return saved


def _write_pages(saved: SavedScan, pictures: Pictures | None) -> None:
    content = page_content(saved, pictures)
    write_page(saved.path / PAGE, "scan.html", **content)
    if pictures:
        write_thumbnail(saved.path, pictures, content["scan"].worst_index)
