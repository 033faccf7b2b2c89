"""What one path of labels holds: a table, a results folder, or files of markups and masks."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from custom_nets.ct.image_files import image_id
from custom_nets.ct.input_files import Unopened, files_under
from custom_nets.errors import InputError
from custom_nets.files import safe_name
from custom_nets.findings.csv_parsing import column_key
from custom_nets.findings.csv_tables import SPHERE, XYZ, check_diameters, read_table
from custom_nets.findings.saved import RESULT, SavedScan, is_results_folder, read_saved
from custom_nets.findings.table import Nodule

Label = tuple[str, Nodule] | Path
"""A nodule and what a message would call it, or a file of markups or a mask that has not been read yet."""

UNREAD_KINDS = (".fcsv", ".acsv", ".mrb", ".dcm", ".stl")
UNDECIDED, NO_FINDING = "some of its findings are not reviewed", "it had no finding to review"
_LABEL_WORD = re.compile(r"([-_ .](seg|segmentation|masks?|labels?|labelmap|gt|roi|nodules?))+$", re.IGNORECASE)


@dataclass(frozen=True)
class LabelSource:
    """Labels by the id that they give.

    Attributes:
        is_review: it says nothing of the scans that it does not name. Other labels say that those have no nodule.
        unfinished: for each reviewed scan that could still hide a nodule, the reason.
    """

    labels: dict[str, list[Label]]
    is_review: bool = False
    unfinished: dict[str, str] = field(default_factory=dict)


def read_source(path: Path, seriesuids: Collection[str], sized: bool) -> LabelSource:
    if is_results_folder(path):
        return _from_results(path, read_saved(path).values())
    if (path / RESULT).is_file():
        return _from_results(path, [SavedScan.read(path)])
    if path.is_dir() or image_id(path) or path.suffix.lower() in (".json", *UNREAD_KINDS):
        return _from_files(path, seriesuids)
    return _from_table(path, sized)


def _from_table(path: Path, sized: bool) -> LabelSource:
    required, optional = ["seriesuid", *(SPHERE if sized else XYZ)], ["diameter_mm", "soft_label", "review", "kind"]
    table = read_table(path, required, optional, may_be_empty=[] if sized else ["diameter_mm"])
    defaults = {"diameter_mm": np.nan, "soft_label": 1.0, "review": "", "kind": ""}
    table = table.assign(**{name: value for name, value in defaults.items() if name not in table})
    if sized:
        check_diameters(path, table)
    if (wrong := ~table.soft_label.between(0, 1, inclusive="right")).any():
        raise InputError(
            f"{path}, line {wrong.idxmax()}: soft_label must be above 0 and at most 1. Give a share, not a count."
        )
    table["diameter_mm"] = table.diameter_mm.where(table.diameter_mm > 0)  # LUNA16 writes -1 for no size
    table["review"] = table.review.map(column_key)
    decided, labels = table.review.isin(["kept", "rejected"]), defaultdict[str, list[Label]](list)
    for row, is_decided in zip(table.itertuples(), decided, strict=True):
        nodule = Nodule(
            row.coordX,
            row.coordY,
            row.coordZ,
            row.diameter_mm,
            row.soft_label,
            kind="mass" if is_decided and row.kind == "mass" else "nodule",
            review=row.review if is_decided else None,
        )
        labels[row.seriesuid].append((f"{path}, line {row.Index}", nodule))
    if decided.any():
        return LabelSource(labels, True, dict.fromkeys(table.seriesuid[~decided], UNDECIDED))
    return LabelSource(labels)


def _from_results(path: Path, scans: Collection[SavedScan]) -> LabelSource:
    labels, unfinished = dict[str, list[Label]](), {}
    for result in (saved.reviewed for saved in scans):
        named = [(f"finding {one.finding}", one) for one in result.findings]
        named += [
            (f"small finding {n}", one.with_fields(kind="too small")) for n, one in enumerate(result.too_small, 1)
        ]
        labels[result.seriesuid] = [
            (f"{path}, {name}", Nodule(one.x, one.y, one.z, one.diameter_mm, 1.0, kind=one.kind, review=one.review))
            for name, one in named
        ]
        if result.incomplete:
            unfinished[result.seriesuid] = "it was not wholly searched"
        elif not result.findings:
            unfinished[result.seriesuid] = NO_FINDING
        elif not all(one.review for one in result.findings):
            unfinished[result.seriesuid] = UNDECIDED
    # What `nodules measure` wrote are the user's own places, and no search.
    is_review = not scans or any(saved.about.get("threshold", 0) is not None for saved in scans)
    return LabelSource(labels, is_review, unfinished if is_review else {})


def _from_files(path: Path, seriesuids: Collection[str]) -> LabelSource:
    """A file belongs to the scan that its name gives, or else one of its folders."""
    known = {name: one for one in seriesuids for name in (safe_name(one), one)}
    labels = defaultdict[str, list[Label]](list)
    for file in files_under(path):
        if isinstance(file, Unopened):
            raise InputError(file.problem)
        if file.member is not None or file.path.suffix.lower() in UNREAD_KINDS:
            raise InputError(f"{file.on_disk} is not read as labels. Save it as .mrk.json, .seg.nrrd or .nii.gz.")
        if file.path != path and not image_id(file.path) and not file.path.name.lower().endswith(".mrk.json"):
            continue
        name = image_id(file.path) or re.sub(r"(\.mrk)?\.json$", "", file.path.name, flags=re.IGNORECASE)
        folders = [
            *file.path.relative_to(path).parts[-2::-1],
            (path.parent if file.path == path else path).resolve().name,
        ]
        # Slicer names a file after its node, such as R_1, so a folder that names a scan is the surer sign.
        names = [*folders[:-1], name, _LABEL_WORD.sub("", name), folders[-1]]
        seriesuid = next((known[one] for one in names if one in known), None)
        if seriesuid is None and file.path == path and len(seriesuids) == 1:
            (seriesuid,) = seriesuids
        labels[seriesuid or "/".join([*folders[-2::-1], name])].append(file.path)
    if not labels:
        problem = "holds no .mrk.json and no mask" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. Give a table, Slicer markups, masks or a results folder.")
    return LabelSource(labels)
