"""Caching scans at 1 mm, with their labels, as a data set for training."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from custom_nets.ct.frames import SPACING_MM, Volume, spheres_to_boxes, world_to_index
from custom_nets.ct.lungs import check_masks_suffice, to_volume
from custom_nets.datasets.datalist import DATALIST, FORMAT_VERSION, Item
from custom_nets.datasets.folds import assign_groups, scans_with_folds
from custom_nets.errors import InputError
from custom_nets.files import atomic, safe_name, write_json
from custom_nets.findings.csv_tables import SPHERE, XYZ, by_scan, read_places, read_training_annotations
from custom_nets.findings.ids import check_overlap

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
) -> dict[str, str]:
    """Write a data set to `out`. The arguments are those of `nodules prepare`.

    Returns:
        The reason for each scan that could not be read, by seriesuid. The data set holds the others.
    """
    out = Path(out)
    if (out / DATALIST).exists():
        raise InputError(f"{out} already holds a data set. Choose another folder, or delete that one.")
    tables = [annotations] if isinstance(annotations, str | Path) else annotations
    nodules = pd.concat(read_training_annotations(path).assign(file=str(path)) for path in tables)
    nodules = nodules.reset_index(names="line")
    sources, layout_folds = scans_with_folds(Path(images_dir), set(nodules.seriesuid))
    ids = [source.seriesuid for source in sources]
    if len(sources) == 1 and sources[0].problem:
        raise InputError(sources[0].problem)
    check_masks_suffice(lungs, len(sources))
    way_out = "An id is a SeriesInstanceUID, or a file's name without its ending."
    check_overlap(str(tables[0]), set(nodules.seriesuid), ids, way_out)
    other_places = {}
    for key, path in (("excluded", excluded), ("candidates", candidates)):
        other_places[key] = by_scan(read_places(path), SPHERE) if path else {}
        check_overlap(
            str(path), other_places[key].keys(), ids, f"{way_out} If none of these has any, leave out `--{key}`."
        )
    membership = assign_groups(ids, layout_folds, Path(groups) if groups else None)

    items, failures, strays = [], {}, []
    for source in tqdm(sources, desc="Preparing", unit="scan", disable=None):
        seriesuid = source.seriesuid
        try:
            volume = to_volume(source.read(), lungs)
        except InputError as error:
            failures[seriesuid] = str(error)
            continue
        own = nodules[nodules.seriesuid == seriesuid]
        covered = volume.covers(world_to_index(own[XYZ].to_numpy(), volume.affine))
        strays += own.index[~covered].tolist()
        spheres = own[SPHERE].to_numpy()
        item = {key: places.get(seriesuid, np.empty((0, 4))).tolist() for key, places in other_places.items()}
        item["excluded"] += spheres[~covered].tolist()
        item |= {"box": spheres_to_boxes(spheres[covered]).tolist(), "label": [0] * int(covered.sum())}
        item["soft_label"] = own.soft_label[covered].tolist()
        patient, fold = membership[seriesuid]
        items.append(
            {"seriesuid": seriesuid, "patient": patient, "fold": fold, **_cache(volume, out, seriesuid), **item}
        )
    _check_strays(nodules.loc[strays], kept=sum(len(item["box"]) for item in items))
    if items:
        write_json(out / DATALIST, {"format_version": FORMAT_VERSION, "spacing_mm": SPACING_MM, "items": items})
    return failures


def _cache(volume: Volume, out: Path, seriesuid: str) -> Item:
    entry: Item = {"origin": volume.origin.tolist(), "lungs": None}
    for key, voxels in (("image", volume.hu), ("lungs", volume.searched)):
        if voxels is not None:
            entry[key] = f"{key}/{safe_name(seriesuid)}.npy"
            with atomic(out / entry[key]) as partial:
                np.save(partial, voxels)
    return entry


def _check_strays(strays: pd.DataFrame, kept: int) -> None:
    # The lungs are near symmetric, so even in RAS a good share of the rows lands in them.
    if len(strays) > kept or len(strays) > max(3, kept / 5):
        raise InputError(
            f"{len(strays)} of {len(strays) + kept} nodules in {strays.file.iloc[0]} fall outside their scan or its "
            "lungs. Coordinates must be LPS world millimetres: convert voxel indices, or negate x and y of RAS."
        )
    for stray in strays.itertuples():
        logger.warning(
            "%s, line %s: left out, as it lies outside the lungs of %s.", stray.file, stray.line, stray.seriesuid
        )
