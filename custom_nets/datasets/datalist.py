"""The items of prepared data sets, and their split into training and validation."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from custom_nets.ct.frames import SPACING_MM
from custom_nets.errors import InputError
from custom_nets.files import read_json
from custom_nets.findings.csv_tables import SPHERE, by_scan, read_places

DATALIST = "dataset.json"
FORMAT_VERSION = 1

Item = dict[str, Any]
Folders = str | Path | Sequence[str | Path]


def read_items(dataset_dirs: Folders) -> list[Item]:
    """The items of one or more prepared sets, with absolute paths."""
    items = []
    for folder in map(Path, [dataset_dirs] if isinstance(dataset_dirs, str | Path) else dataset_dirs):
        if not (folder / DATALIST).is_file():
            raise InputError(f"{folder} is not a prepared data set: it has no {DATALIST}. Run `nodules prepare` first.")
        dataset = read_json(folder / DATALIST)
        if dataset.get("format_version") != FORMAT_VERSION:
            raise InputError(
                f"{folder} has format version {dataset.get('format_version')}. Upgrade nodule-zoo to read it."
            )
        if dataset["spacing_mm"] != SPACING_MM:
            raise InputError(
                f"{folder} has a spacing of {dataset['spacing_mm']} mm, and the bundle needs {SPACING_MM} mm. "
                "Run `nodules prepare` again."
            )
        for item in dataset["items"]:
            for outline in item.get("outlines", []):
                outline["mask"] = str(folder.resolve() / outline["mask"])
            items.append(item | {key: str(folder.resolve() / item[key]) for key in ("image", "lungs") if item[key]})
    if repeated := [key for key, count in Counter(item["seriesuid"] for item in items).items() if count > 1]:
        raise InputError(f"{repeated[0]} is in two of the data sets. Prepare each scan once, under an id of its own.")
    return items


class Split:
    """Training and validation items that share no patient.

    Args:
        dataset_dir: one or more prepared sets. None leaves both lists empty, for MONAI Label to replace.
        val_dataset_dir: prepared sets to validate on. Without any, one fold of `dataset_dir` is held out.
        val_fold: that fold. If there is no such fold, as for -1, or no other, nothing is held out.
        test_fold: a fold that neither list may hold.
        candidates: a table of candidates, which join those given to `prepare`.
    """

    def __init__(
        self,
        dataset_dir: Folders | None,
        val_dataset_dir: Folders | None = None,
        val_fold: int = 0,
        test_fold: int | None = None,
        candidates: str | None = None,
    ) -> None:
        items = read_items(dataset_dir or [])
        tested = {item["patient"] for item in items if item["fold"] == test_fold}
        items = [item for item in items if item["patient"] not in tested]
        if val_dataset_dir:
            self.validation = read_items(val_dataset_dir)
            for key in ("patient", "seriesuid"):
                if shared := {item[key] for item in items} & {item[key] for item in self.validation}:
                    raise InputError(
                        f"{min(shared)} is in both the training and the validation set. Take it out of one."
                    )
        else:
            # Sets that were prepared apart can put one patient in different folds.
            held_out = {item["patient"] for item in items if item["fold"] == val_fold}
            if all(item["patient"] in held_out for item in items):
                held_out = set()
            self.validation = [item for item in items if item["patient"] in held_out]
            items = [item for item in items if item["patient"] not in held_out]
        self.training = items
        if candidates:
            places = by_scan(read_places(candidates), SPHERE)
            if places and not any(item["seriesuid"] in places for item in self.training + self.validation):
                raise InputError(
                    f"No id in {candidates} matches a scan of the data set. Run `nodules detect` on those."
                )
            for item in self.training + self.validation:
                item["candidates"] += places[item["seriesuid"]].tolist() if item["seriesuid"] in places else []
