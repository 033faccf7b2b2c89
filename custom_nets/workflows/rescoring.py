"""The classifier bundle's inference: new probabilities for a table of candidates."""

from pathlib import Path
from typing import Any

import numpy as np
from ignite.engine import Engine
from monai.engines import Evaluator

from custom_nets.ct.frames import index_to_world, world_to_index
from custom_nets.ct.lungs import to_volume
from custom_nets.ct.scans import ScanSource
from custom_nets.detection.second_stage import SecondStage
from custom_nets.errors import InputError
from custom_nets.findings.csv_tables import SPHERE, by_scan, marks_table, read_places, write_table
from custom_nets.findings.ids import check_overlap
from custom_nets.networks.classifier import CandidateClassifier


class CandidateRescoring(Evaluator):
    """Writes classified.csv: the candidates that lie in `scans`, with the classifier's own probabilities."""

    def __init__(
        self,
        network: CandidateClassifier,
        second_stage: SecondStage,
        scans: list[ScanSource],
        candidates: str | None,
        lungs: str,
        output_dir: str,
    ) -> None:
        super().__init__(next(network.parameters()).device, scans, decollate=False)
        self.network, self.second_stage, self.scans = network, second_stage, scans
        self.candidates, self.lungs, self.output_dir = candidates, lungs, Path(str(output_dir))

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        if not self.scans or not self.candidates:
            raise InputError(
                "The classifier needs `--dataset_dir` with scans, and `--candidates` with a table of places."
            )
        self._places = by_scan(read_places(self.candidates), SPHERE)
        ids = [scan.seriesuid for scan in self.scans]
        check_overlap(self.candidates, self._places.keys(), ids, "Give the candidates of these scans.")
        self._marks: dict[str, np.ndarray] = {}
        self._failures: list[str] = []
        super().run()
        write_table(marks_table(self._marks), self.output_dir / "classified.csv")
        if self._failures:
            raise InputError("\n".join([f"{len(self._failures)} scans failed:", *self._failures]))

    def _iteration(self, engine: Engine, source: Any) -> dict:
        if source.seriesuid in self._places or source.problem:
            try:
                self._marks[source.seriesuid] = self._classify(source)
            except InputError as error:
                self._failures.append(str(error))
        return {}

    def _classify(self, source: ScanSource) -> np.ndarray:
        volume = to_volume(source.read(), self.lungs)
        spheres = world_to_index(self._places[source.seriesuid], volume.origin)
        covered = volume.covers(spheres[:, :3])
        if covered.mean() < 0.5:
            raise InputError(f"Most candidates of {source.path} lie outside it. Give LPS world millimetres.")
        outside = np.column_stack([spheres[~covered], np.zeros((~covered).sum())])
        marks = np.concatenate([self.second_stage(self.network, volume, spheres[covered]), outside])
        return index_to_world(marks, volume.origin)
