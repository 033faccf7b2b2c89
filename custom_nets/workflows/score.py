"""Scoring prediction files, with their plots."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from custom_nets.engines.run_record import TRAINED_ON, read_trained_on, seen_in_training
from custom_nets.errors import InputError
from custom_nets.files import write_json
from custom_nets.findings.csv_tables import SPHERE, XYZ, read_annotations, read_ids, read_places, read_table
from custom_nets.findings.ids import check_overlap
from custom_nets.findings.saved import is_results_folder, read_saved
from custom_nets.reports.plots import plot_cpm_bars, plot_froc
from custom_nets.scoring.checks import check_predictions
from custom_nets.scoring.matching import match
from custom_nets.scoring.summary import cpm_difference, summarise
from custom_nets.workflows.shipped import DETECTORS, shipped_bundle

logger = logging.getLogger(__name__)


def score(
    predictions: Sequence[str | Path],
    annotations: str | Path,
    excluded: str | Path | None,
    seriesuids: str | Path,
    out: str | Path,
    *,
    by: str | None = None,
    images: str | Path | None = None,
    model: str | Path | None = None,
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

    outcomes, seen = {}, {}
    for name, path in zip(_short_names(predictions), predictions, strict=True):
        marks = read_table(path, ["seriesuid", *XYZ, "probability"])
        check_predictions(str(path), set(marks.seriesuid.unique()), listed, known, allow_unmatched, allow_unmarked)
        outcomes[name] = match(marks, nodules, ignored, listed)
        seen[name] = _scans_seen_in_training(Path(path), listed, model)
    summaries: dict[str, dict[str, Any]] = {
        name: summarise(outcome, by, resamples, seed) | {"seen_in_training": seen[name]}
        for name, outcome in outcomes.items()
    }
    first, *others = summaries
    for name in others:
        summaries[name]["difference"] = {"from": first} | cpm_difference(
            outcomes[name], outcomes[first], resamples, seed
        )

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


def _scans_seen_in_training(predictions: Path, listed: list[str], model: str | Path | None) -> int | None:
    """By the results folder that holds the predictions, or else by `model`. None if neither tells."""
    folder = predictions.resolve().parent
    saved = read_saved(folder) if is_results_folder(folder) else {}
    recorded = {one: saved[one].about.get("seen_in_training") for one in listed if one in saved}
    if recorded and None not in recorded.values():
        seen = [one for one, was_seen in recorded.items() if was_seen]
    elif model is not None:
        bundle = shipped_bundle(str(model)) if model in DETECTORS else Path(model)
        if not (bundle / TRAINED_ON).is_file():
            raise InputError(f"{model} has no {TRAINED_ON}. Give {', '.join(DETECTORS)}, or a bundle's folder.")
        seen = seen_in_training(listed, read_trained_on(bundle))
    else:
        return None
    if seen:
        logger.warning(
            "The model behind %s was trained on %d of the %d scored scans, such as %s, so its score is too good. "
            "Take those out of the scan list.",
            *(predictions, len(seen), len(listed), seen[0]),
        )
    return len(seen)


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
