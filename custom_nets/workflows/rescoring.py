"""The classifier bundle's inference: new probabilities for a table of candidates."""

from dataclasses import dataclass
from pathlib import Path

from custom_nets.ct.frames import Volume, world_to_index
from custom_nets.ct.lungs import to_volume
from custom_nets.ct.scans import ScanSource
from custom_nets.detection.second_stage import SecondStage
from custom_nets.errors import InputError
from custom_nets.findings.csv_tables import SPHERE, by_scan, marks_table, read_places, write_table
from custom_nets.findings.ids import check_overlap
from custom_nets.findings.table import Findings
from custom_nets.networks.classifier import CandidateClassifier


@dataclass(frozen=True)
class CandidateRescoring:
    """Writes classified.csv: the candidates that lie in `scans`, with the classifier's own probabilities."""

    network: CandidateClassifier
    second_stage: SecondStage
    scans: list[ScanSource]
    candidates: str | None
    lungs: str
    output_dir: str

    def run(self) -> None:
        if not self.scans or not self.candidates:
            raise InputError(
                "The classifier needs `--dataset_dir` with scans, and `--candidates` with a table of places."
            )
        places, marks, failures = by_scan(read_places(self.candidates), SPHERE), {}, []
        ids = [scan.seriesuid for scan in self.scans]
        check_overlap(self.candidates, places.keys(), ids, "Give the candidates of these scans.")
        for source in self.scans:
            if source.seriesuid in places or source.problem:
                try:
                    volume = to_volume(source.read(), self.lungs)
                    marks[source.seriesuid] = self._classify(
                        source, volume, Findings.of_spheres(places[source.seriesuid])
                    )
                except InputError as error:
                    failures.append(str(error))
        write_table(marks_table(marks), Path(str(self.output_dir), "classified.csv"))
        if failures:
            raise InputError(" ".join([f"{len(failures)} scans failed:", *failures]))

    def _classify(self, source: ScanSource, volume: Volume, places: Findings) -> Findings:
        covered = volume.covers(world_to_index(places.centres, volume.affine))
        if covered.mean() < 0.5:
            raise InputError(f"Most candidates of {source.path} lie outside it. Give LPS world millimetres.")
        return Findings(self.second_stage.score(self.network, volume, places.where(covered)) + places.where(~covered))
