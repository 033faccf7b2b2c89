"""Scoring a detector or the classifier on labelled scans, during training and for `run evaluating`."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from ignite.metrics import Metric
from monai.engines import Evaluator
from tqdm import tqdm

from custom_nets.ct.frames import index_to_world
from custom_nets.datasets.datalist import Item
from custom_nets.datasets.labelled_scan import LabelledScan
from custom_nets.datasets.places import random_decoy
from custom_nets.detection.detector import Detector
from custom_nets.detection.second_stage import SecondStage
from custom_nets.detection.stages import Classify
from custom_nets.engines.distributed import gathered, is_first, own_share
from custom_nets.engines.run_record import seen_in_training, trained_on_of, warn_if_seen
from custom_nets.errors import InputError
from custom_nets.files import write_json
from custom_nets.findings.csv_tables import marks_table, write_table
from custom_nets.findings.result import MAX_CANDIDATES
from custom_nets.findings.table import Findings
from custom_nets.networks.classifier import CandidateClassifier
from custom_nets.scoring.froc import Froc
from custom_nets.scoring.matching import Outcome, match
from custom_nets.scoring.summary import summarise

logger = logging.getLogger(__name__)

SAMPLED_NEGATIVES = 20


class LabelledScans(list[LabelledScan]):
    """This process's share of the items in `data`."""

    def __init__(self, data: list[Item]) -> None:
        super().__init__(LabelledScan(item) for item in own_share(data))
        self.data = data


@dataclass(frozen=True)
class DetectorMarks:
    """A labelled scan's marks, from a detector and the classifier's stage, if it has one."""

    detector: Detector
    classifier: Classify | None = None

    def __call__(self, scan: LabelledScan) -> Findings:
        marks = self.detector.search(scan.volume(), MAX_CANDIDATES)
        if self.classifier is None:
            return marks
        return self.classifier.second_stage.rescore(self.classifier.network, scan.volume(), marks)


@dataclass(frozen=True)
class ClassifierMarks:
    """A labelled scan's marks, from a classifier: its candidates, or else its nodules and other places."""

    network: CandidateClassifier
    second_stage: SecondStage

    def __call__(self, scan: LabelledScan) -> Findings:
        spheres = scan.candidates
        if not len(spheres):
            rng = np.random.default_rng(0)
            points = [random_decoy(scan, rng) for _ in range(SAMPLED_NEGATIVES)]
            spheres = np.array([*scan.nodules, *([*point, -1] for point in points if point is not None)]).reshape(-1, 4)
        return self.second_stage.score(self.network, scan.volume(), _in_world(spheres, scan))


def _in_world(spheres: np.ndarray, scan: LabelledScan) -> Findings:
    return Findings.of_spheres(index_to_world(spheres, scan.volume().affine))


def _scores_of_marks(outcome: Outcome) -> dict[str, list[float]]:
    """Enough to count hits and false marks at any threshold."""
    return {
        "nodule_mm": outcome.nodules.diameter_mm.round(2).tolist(),
        "nodule_probability": outcome.nodules.probability.fillna(0).round(4).tolist(),
        "false_probability": outcome.false_marks.probability.round(4).tolist(),
    }


@dataclass(frozen=True)
class MarkedScan:
    """One scan's marks and reference."""

    seriesuid: str
    marks: Findings
    nodules: Findings
    excluded: Findings


class CPM(Metric):
    """LUNA16's score over all processes, by the scorer of `nodules score`. It is NaN if there is no nodule.

    Attributes:
        marks, outcome: of the last computation.
    """

    def reset(self) -> None:
        self._scans: list[MarkedScan] = []

    def update(self, output: MarkedScan | None) -> None:
        self._scans += [output] if output else []

    def compute(self) -> float:
        scans = sorted(gathered(self._scans), key=lambda scan: scan.seriesuid)
        self.marks, nodules, excluded = (
            marks_table({scan.seriesuid: getattr(scan, key) for scan in scans})
            for key in ("marks", "nodules", "excluded")
        )
        self.outcome = match(self.marks, nodules, excluded, [scan.seriesuid for scan in scans])
        return float(Froc(self.outcome).sensitivities().mean()) if len(nodules) else np.nan


class Validator(Evaluator):
    """Computes `val_cpm`. Its `metric_details` hold the `candidates` and the `score` of `nodules score`."""

    def __init__(
        self,
        device: str | torch.device,
        dataset: LabelledScans,
        marks: Callable[[LabelledScan], Findings],
        val_handlers: Sequence[Any] = (),
    ) -> None:
        self.dataset, self.marks, self.metric = dataset, marks, CPM()
        # A process without scans must still take its part in gathering the metric.
        super().__init__(device, dataset or [None], key_val_metric={"val_cpm": self.metric}, decollate=False)
        self.logger.setLevel(logging.CRITICAL)
        self.add_event_handler(Events.EPOCH_COMPLETED, self._summarise)
        self._register_handlers(val_handlers)

    def _iteration(self, engine: Engine, scan: Any) -> Any:
        self._bar.update()
        if scan is None:
            return None
        return MarkedScan(
            scan.seriesuid, self.marks(scan), _in_world(scan.nodules, scan), _in_world(scan.excluded, scan)
        )

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        with tqdm(desc="Validating", total=len(self.dataset), unit="scan", leave=False, disable=None) as self._bar:
            super().run(global_epoch)

    def _summarise(self) -> None:
        outcome, scans = self.metric.outcome, len(self.dataset.data)
        score = summarise(outcome) | _scores_of_marks(outcome) if len(outcome.nodules) else None
        self.state.metric_details = {"candidates": self.metric.marks, "score": score} if scans else {}
        if is_first() and score:
            logger.info("CPM on %d nodules in %d validation scans: %.4f", score["nodules"], scans, score["cpm"])
        elif is_first() and scans:
            logger.info("The %d validation scans hold no nodule, so they have no CPM.", scans)

    def evaluate(self, output_dir: str | Path, weights: str) -> None:
        """Run once on the network that was loaded from `weights`, and write score.json and candidates.csv."""
        if not self.dataset.data:
            raise InputError("There is nothing to evaluate. Pass `--val_dataset_dir`, or a `--val_fold` that exists.")
        warn_if_seen(seen_in_training((scan.seriesuid for scan in self.dataset), trained_on_of(weights)))
        self.run()
        if is_first():
            write_table(self.metric.marks, Path(str(output_dir), "candidates.csv"))
            write_json(Path(str(output_dir), "score.json"), summarise(self.metric.outcome))
