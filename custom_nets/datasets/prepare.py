"""Caching scans at 1 mm, with their labels, as a data set for training."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from custom_nets.ct.frames import SPACING_MM, spheres_to_boxes, world_to_index
from custom_nets.ct.lungs import check_masks_suffice
from custom_nets.ct.scans import ScanSource
from custom_nets.datasets.datalist import DATALIST, FORMAT_VERSION, Item
from custom_nets.datasets.folds import assign_groups, scans_with_folds, without_unlabelled_parts
from custom_nets.datasets.outlines import cache_outlines
from custom_nets.datasets.ratings import add_ratings, read_ratings
from custom_nets.datasets.strays import Strays
from custom_nets.datasets.volume_cache import VolumeCache
from custom_nets.errors import InputError
from custom_nets.files import write_json
from custom_nets.findings.csv_tables import SPHERE, by_scan, read_places
from custom_nets.findings.ids import check_near_misses, check_overlap
from custom_nets.findings.labels import WHAT_AN_ID_IS, Labels
from custom_nets.findings.table import Findings

logger = logging.getLogger(__name__)


def prepare(
    images_dir: str | Path,
    annotations: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    excluded: str | Path | None = None,
    candidates: str | Path | None = None,
    lungs: str | Path = "auto",
    groups: str | Path | None = None,
    ratings: str | Path | None = None,
    workers: int | None = None,
) -> dict[str, str]:
    """Write a data set to `out`. The arguments are those of `nodules prepare`.

    Returns:
        The reason for each scan that could not be read, by seriesuid. The data set holds the others.
    """
    out = Path(out)
    if (out / DATALIST).exists():
        raise InputError(f"{out} already holds a data set. Choose another folder, or delete its {DATALIST} to redo it.")
    found, layout_folds = scans_with_folds(Path(images_dir))
    if len(found) == 1 and found[0].problem:
        raise InputError(found[0].problem)
    ids = [source.seriesuid for source in found]
    labels = Labels(annotations, ids)
    sources = _fully_labelled(without_unlabelled_parts(Path(images_dir), found, labels.named), labels)
    check_masks_suffice(lungs, len(sources))
    places = {"excluded": _places(excluded, "excluded", ids), "candidates": _places(candidates, "candidates", ids)}
    rated = read_ratings(ratings) if ratings else None
    readable = [source.seriesuid for source in sources if not source.problem]
    membership = assign_groups(readable, layout_folds, Path(groups) if groups else None)

    maker, strays = _ItemMaker(labels, places, VolumeCache(out, lungs)), Strays()
    items, failures = dict[str, Item](), dict[str, str]()
    # Reading, resampling and writing all release the interpreter's lock.
    pool = ThreadPoolExecutor(workers or _cores())
    try:
        # Scans with labels go first, so that wrong coordinates show at once.
        ordered = sorted(sources, key=lambda source: source.seriesuid not in labels.named)
        jobs = {source.seriesuid: pool.submit(maker, source) for source in ordered}
        for seriesuid in tqdm(list(jobs), desc="Preparing", unit="scan", disable=None):
            if isinstance(made := jobs.pop(seriesuid).result(), str):
                failures[seriesuid] = made
                continue
            item, outside = made
            patient, fold = membership[seriesuid]
            items[seriesuid] = {"seriesuid": seriesuid, "patient": patient, "fold": fold, **item}
            strays.add(seriesuid, outside, inside=len(item["box"]))
    finally:
        pool.shutdown(cancel_futures=True)
    strays.finish()
    if rated is not None:
        add_ratings(items.values(), rated)
    healthy = sum(not item["box"] and not item["outside"] for item in items.values())
    logger.info("Labels that match no scan: %d. Scans with no nodule: %d of %d.", labels.unmatched, healthy, len(items))
    if items:
        listed = [items[seriesuid] for seriesuid in ids if seriesuid in items]
        write_json(out / DATALIST, {"format_version": FORMAT_VERSION, "spacing_mm": SPACING_MM, "items": listed})
    return failures


@dataclass(frozen=True)
class _ItemMaker:
    labels: Labels
    places: dict[str, dict[str, np.ndarray]]
    cache: VolumeCache

    def __call__(self, source: ScanSource) -> tuple[Item, list[str]] | str:
        """The scan's item and the names of its nodules that lie outside its lungs, or else why it has none."""
        try:
            described = self.labels.described(source.seriesuid)
            item, volume = self.cache.get(source)
        except InputError as error:
            return str(error)
        except MemoryError:
            return f"{source.path} does not fit in memory. Check its header, or pass `--workers 1`."
        labelled = Findings(described.values())
        rejected, is_nodule = labelled.column("review") == "rejected", labelled.column("kind") == "nodule"
        covered = volume.covers(world_to_index(labelled.centres, volume.affine))
        is_inside, is_outside = is_nodule & ~rejected & covered, is_nodule & ~rejected & ~covered
        nodules = labelled.where(is_inside)
        # A classifier is validated on a scan's candidates if it has any, so the nodules must be among them.
        is_candidate = rejected | (is_inside & rejected.any())
        for key, chosen in (("excluded", ~rejected & ~is_inside), ("candidates", is_candidate)):
            given = self.places[key].get(source.seriesuid, np.empty((0, 4)))
            item[key] = np.concatenate([given, labelled.spheres[chosen]]).tolist()
        item |= {"box": spheres_to_boxes(nodules.spheres).tolist(), "label": [0] * len(nodules)}
        item["soft_label"] = nodules.column("probability").tolist()
        item["outside"] = spheres_to_boxes(labelled.spheres[is_outside]).tolist()
        item |= cache_outlines([one.outline for one in nodules], self.cache.out, source.seriesuid)
        return item, [name for name, stray in zip(described, is_outside, strict=True) if stray]


def _fully_labelled(sources: list[ScanSource], labels: Labels) -> list[ScanSource]:
    """Whatever has no label trains as no nodule, so a scan whose review is unfinished stays out."""
    reasons = {source.seriesuid: why for source in sources if (why := labels.why_unfinished(source.seriesuid))}
    for reason, count in Counter(reasons.values()).items():
        example = next(seriesuid for seriesuid, why in reasons.items() if why == reason)
        logger.warning("Left out %d scans such as %s: %s.", count, example, reason)
    if len(reasons) == len(sources):
        raise InputError("No scan is fully reviewed. Keep or reject each finding of a scan with `nodules review`.")
    return [source for source in sources if source.seriesuid not in reasons]


def _places(path: str | Path | None, option: str, ids: list[str]) -> dict[str, np.ndarray]:
    places = by_scan(read_places(path), SPHERE) if path else {}
    check_near_misses(str(path), places.keys(), ids)
    check_overlap(str(path), places.keys(), ids, f"{WHAT_AN_ID_IS} If none of these has any, leave out `--{option}`.")
    return places


def _cores() -> int:
    """Those that this process may use, which on a cluster are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
