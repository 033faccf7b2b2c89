"""Cross-validation over a prepared data set's folds."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from monai.bundle import ConfigParser

from custom_nets.ct.frames import boxes_to_spheres
from custom_nets.datasets.datalist import Item, Split, read_items
from custom_nets.engines.run_record import series_digest
from custom_nets.engines.upgrade import upgraded_entries
from custom_nets.errors import InputError
from custom_nets.files import read_json, write_json
from custom_nets.findings.csv_tables import MARK, marks_table, read_table, write_table
from custom_nets.findings.table import Findings
from custom_nets.reports.plots import plot_cpm_bars, plot_froc
from custom_nets.scoring.matching import match
from custom_nets.scoring.summary import summarise
from custom_nets.workflows.bundle_docs import FORMAT_VERSION, parameter_count
from custom_nets.workflows.bundles import WEIGHTS, bundle_format, load_config
from custom_nets.workflows.export import export
from custom_nets.workflows.shipped import shipped_bundle

logger = logging.getLogger(__name__)

# What keeps the test fold unseen, so no recipe may set it.
RESERVED = {"initial_weights", "dataset_dir", "val_dataset_dir", "val_fold", "test_fold", "candidates", "output_dir"}
RESERVED |= {"network", "split", "train", "validate", "starting_weights"}


@dataclass(frozen=True)
class Recipe:
    """A shipped bundle's train.json, by short name, with overlay files and then single entries on top."""

    bundle: str
    overlays: Sequence[Path] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)

    def content(self) -> dict[str, Any]:
        """The recipe without its paths, so that machines can compare it."""
        changes = [*(ConfigParser.load_config_file(path) for path in self.overlays), dict(self.settings)]
        if reserved := RESERVED & {re.split("#|::", key.lstrip("+"))[0] for change in changes for key in change}:
            raise InputError(
                f"Cross-validation starts from random weights and splits the data itself. Remove {min(reserved)}."
            )
        if unknown := [key for key in self.settings if key not in self._config()]:
            raise InputError(f"The {self.bundle} bundle's train.json has no entry {unknown[0]}.")
        return {"bundle": self.bundle, "changes": changes}

    def train(self, **overrides: Any) -> None:
        config = self._config(**self.settings, **overrides, initial_weights=None)
        for step in [*(f"initialize#{number}" for number in range(len(config["initialize"]))), "training"]:
            config.get_parsed_content(step)

    def _config(self, **overrides: Any) -> ConfigParser:
        return load_config(shipped_bundle(self.bundle), "train.json", self.overlays, **overrides)


class CrossValidation:
    """Tests on each fold in turn. The next fold chooses the checkpoint, unless only two exist, and the rest train.

    Each fold keeps to its own folder, so folders from several machines can be copied together.
    """

    def __init__(
        self, dataset_dirs: Sequence[Path], out: Path, detector: Recipe, classifier: Recipe | None = None
    ) -> None:
        self.dataset_dirs = [str(Path(folder).resolve()) for folder in dataset_dirs]
        self.out, self.detector, self.classifier = Path(out).resolve(), detector, classifier
        self.items = read_items(self.dataset_dirs)
        self.folds = sorted({item["fold"] for item in self.items})
        if len(self.folds) < 2:
            raise InputError("Cross-validation needs at least two folds. Prepare more patients.")
        members = sorted((item["seriesuid"], item["fold"], item["box"]) for item in self.items)
        recipes = [recipe.content() for recipe in (detector, classifier) if recipe]
        self.experiment = {"recipes": recipes, "data": series_digest(repr(members))}

    def run(self, folds: Sequence[int] | None = None) -> dict[str, Any]:
        """Run the folds that are not finished, then score all that are."""
        if unknown := set(folds or ()) - set(self.folds):
            raise InputError(f"There is no fold {min(unknown)}. The data set has {self.folds}.")
        for path in self.out.glob("fold_*/experiment.json"):
            if _upgraded(read_json(path)) != _upgraded(self.experiment):
                raise InputError(f"{path.parent} belongs to another recipe or data set. Choose another folder.")
        for fold in folds or self.folds:
            if not self._predictions(fold).exists():
                logger.info("Fold %d", fold)
                self._run_fold(fold, self._predictions(fold).parent)
        return self._summarise()

    def _predictions(self, fold: int) -> Path:
        return self.out / f"fold_{fold}" / "candidates.csv"

    def _run_fold(self, fold: int, folder: Path) -> None:
        write_json(folder / "experiment.json", self.experiment)
        following = self.folds[(self.folds.index(fold) + 1) % len(self.folds)]
        split = {"dataset_dir": self.dataset_dirs, "val_fold": following, "test_fold": fold}
        bundle = folder / "first_stage_detection"
        if not bundle.exists():
            self.detector.train(**split, output_dir=str(folder / "detector"))
            export(folder / "detector", bundle)
        for old in [one for one in folder.glob("*_detection") if bundle_format(one) < FORMAT_VERSION]:
            export(old.rename(old.with_name(f"{old.name}_format_1")), old)
        if self.classifier is not None:
            seen, candidates = Split(self.dataset_dirs, None, following, fold), folder / "training_candidates.csv"
            if not candidates.exists():
                write_table(_search(bundle, seen.training + seen.validation), candidates)
            first_stage, bundle = bundle, folder / "two_stage_detection"
            if not bundle.exists():
                self.classifier.train(**split, candidates=str(candidates), output_dir=str(folder / "classifier"))
                export(first_stage, bundle, folder / "classifier")
        parts = [path.parents[1] for path in bundle.rglob("model.pt")]
        networks = [load_config(part, "inference.json").get_parsed_content("network_def") for part in parts]
        megabytes = sum((part / WEIGHTS).stat().st_size for part in parts) / 1e6
        size = {"parameters": sum(map(parameter_count, networks)), "model_mb": megabytes}
        write_json(folder / "size.json", size)
        write_table(_search(bundle, self._tested(fold)), self._predictions(fold))

    def _tested(self, *folds: int) -> list[Item]:
        return [item for item in self.items if item["fold"] in folds]

    def _summarise(self) -> dict[str, Any]:
        done = [fold for fold in self.folds if self._predictions(fold).exists()]
        marks = pd.concat([read_table(self._predictions(fold), ["seriesuid", *MARK]) for fold in done])
        if any("outside" not in item for item in self.items):
            logger.warning(
                "The data set does not record nodules outside the lungs, so these figures leave out any such miss. "
                "Prepare it again, or run `nodules score` on candidates.csv."
            )
        boxes = {item["seriesuid"]: item["box"] + item.get("outside", []) for item in self.items}
        nodules = marks_table({key: Findings.of_spheres(boxes_to_spheres(own)) for key, own in boxes.items()})
        excluded = marks_table(
            {item["seriesuid"]: Findings.of_spheres(np.reshape(item["excluded"], (-1, 4))) for item in self.items}
        )

        def summary_of(*folds: int) -> dict[str, Any]:
            return summarise(match(marks, nodules, excluded, [item["seriesuid"] for item in self._tested(*folds)]))

        by_fold = {
            fold: summary_of(fold) for fold in done if any(boxes[item["seriesuid"]] for item in self._tested(fold))
        }
        pooled = summary_of(*done) | read_json(self._predictions(done[0]).with_name("size.json"))
        pooled |= {
            "fold_cpm": {fold: by_fold[fold]["cpm"] if fold in by_fold else None for fold in done},
            "mean_cpm": float(np.mean([summary["cpm"] for summary in by_fold.values()])),
            "missing_folds": [fold for fold in self.folds if fold not in done],
        }
        write_table(marks, self.out / "candidates.csv")
        listed = pd.DataFrame({"seriesuid": [item["seriesuid"] for item in self._tested(*done)]})
        write_table(listed, self.out / "seriesuids.csv")
        write_json(self.out / "score.json", pooled | {"folds": by_fold})
        plot_froc({"Pooled": pooled}, self.out / "froc.png")
        plot_froc({f"Fold {fold}": summary for fold, summary in by_fold.items()}, self.out / "froc_by_fold.png")
        bars = {self.out.name: {str(fold): summary["cpm"] for fold, summary in by_fold.items()}}
        plot_cpm_bars(bars, "Fold", self.out / "cpm_by_fold.png")
        return pooled


def _upgraded(experiment: dict[str, Any]) -> dict[str, Any]:
    recipes = [one | {"changes": list(map(upgraded_entries, one["changes"]))} for one in experiment["recipes"]]
    return experiment | {"recipes": recipes}


def _search(bundle: Path, items: list[Item]) -> pd.DataFrame:
    overrides: dict[str, Any] = {"initial_weights": str(bundle / WEIGHTS), "validate#dataset#data": items}
    validator = load_config(bundle, "train.json", **overrides).get_parsed_content("validate#evaluator")
    validator.run()
    return validator.metric.marks
