"""Scoring prediction files, with their plots."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from custom_nets.errors import InputError
from custom_nets.files import write_json
from custom_nets.findings.csv_tables import SPHERE, XYZ, read_annotations, read_ids, read_places, read_table
from custom_nets.findings.ids import check_overlap
from custom_nets.reports.plots import plot_cpm_bars, plot_froc
from custom_nets.scoring.checks import check_predictions
from custom_nets.scoring.matching import match
from custom_nets.scoring.summary import summarise


def score(
    predictions: Sequence[str | Path],
    annotations: str | Path,
    excluded: str | Path | None,
    seriesuids: str | Path,
    out: str | Path,
    *,
    by: str | None = None,
    images: str | Path | None = None,
    resamples: int = 1000,
    seed: int = 0,
    allow_unmatched: bool = False,
    allow_unmarked: bool = False,
) -> dict[str, dict[str, Any]]:
    """Write score.json and the plots to `out`, and return each file's summary. See `nodules score`."""
    if excluded is None:
        raise InputError(
            "No table of excluded findings was given. Without it, marks on doubtful nodules count as false, which "
            "costs 0.1 of CPM on LUNA16. Pass `--excluded CSV`, or `--excluded none` if your data has none."
        )
    out, listed = Path(out), read_ids(seriesuids)
    if not listed:
        raise InputError(f"{seriesuids} lists no scan.")
    nodules = read_annotations(annotations, [by] if by and by not in ("seriesuid", *SPHERE) else [])
    if by and by not in nodules:
        raise InputError(f"{annotations} has no column {by}.")
    ignored = nodules[:0] if excluded == "none" else read_places(excluded)
    check_overlap(str(annotations), set(nodules.seriesuid), listed, "Give the annotations of these scans.")
    check_overlap(str(excluded), set(ignored.seriesuid), listed, "If these scans have none, pass `--excluded none`.")
    known = set(pd.concat([nodules.seriesuid, ignored.seriesuid]).unique())

    outcomes = {}
    for name, path in zip(_short_names(predictions), predictions, strict=True):
        marks = read_table(path, ["seriesuid", *XYZ, "probability"])
        check_predictions(str(path), set(marks.seriesuid.unique()), listed, known, allow_unmatched, allow_unmarked)
        outcomes[name] = match(marks, nodules, ignored, listed)
    summaries = {name: summarise(outcome, by, resamples, seed) for name, outcome in outcomes.items()}

    first, *others = summaries
    write_json(out / "score.json", summaries[first] | {"others": {name: summaries[name] for name in others}})
    plot_froc(summaries, out / "froc.png")
    for grouping in summaries[first]["by"]:
        bars = {
            name: {key: group["cpm"] for key, group in one["by"][grouping].items()} for name, one in summaries.items()
        }
        plot_cpm_bars(bars, grouping, out / ("cpm_by_size.png" if grouping == "size" else "cpm_by_column.png"))
    if images is not None:
        from custom_nets.workflows.gallery import plot_gallery  # the image readers are slow to import

        for number, outcome in enumerate(outcomes.values(), 1):
            plot_gallery(outcome, Path(images), out / f"gallery{f'_{number}' if number > 1 else ''}.png")
    return summaries


def _short_names(paths: Sequence[str | Path]) -> list[str]:
    """The first of stem, folder and whole path that tells the files apart."""
    for names in (
        [Path(path).stem for path in paths],
        [Path(path).parent.name for path in paths],
        list(map(str, paths)),
    ):
        if len(set(names)) == len(paths):
            return names
    raise InputError("A predictions file is given twice.")
