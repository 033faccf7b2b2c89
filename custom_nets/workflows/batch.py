"""Detection over many scans, into an output folder."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from custom_nets.ct.lungs import check_masks_suffice
from custom_nets.ct.scans import Scan, ScanSource
from custom_nets.detection.stages import Stage, apply_stages
from custom_nets.engines import distributed
from custom_nets.engines.run_record import seen_in_training, warn_if_seen
from custom_nets.errors import InputError, plain_errors
from custom_nets.findings.result import Data, ScanResult
from custom_nets.workflows.bundles import ModelIdentity
from custom_nets.workflows.results import ResultsFolder

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class BatchResult:
    """Each finished scan's result and each failed scan's reason, by seriesuid."""

    results: dict[str, ScanResult]
    failures: dict[str, str]

    @property
    def nodules(self) -> dict[str, list[list[float]]]:
        """Each finished scan's findings, as rows of x, y, z, diameter and probability."""
        return {
            seriesuid: [[one.x, one.y, one.z, one.diameter_mm, one.probability] for one in result.findings]
            for seriesuid, result in self.results.items()
        }


class BatchDetection:
    """Searches each scan that `output_dir` does not hold yet. Under torchrun, the processes share the scans.

    Args:
        reading: the first stages, which run on the next scan while `finding` runs on this one.
        identify: whether the tables and pages name the patient.
    """

    def __init__(
        self,
        reading: Sequence[Stage],
        finding: Sequence[Stage],
        model: ModelIdentity,
        scans: list[ScanSource],
        output_dir: str | Path,
        identify: bool = False,
        read: Callable[[ScanSource], Scan] = ScanSource.read,
    ) -> None:
        self.reading, self.finding, self.model, self.scans, self.read = reading, finding, model, scans, read
        self.folder = ResultsFolder(Path(str(output_dir)), model.name, model.settings, identify)
        self.seen = seen_in_training((scan.seriesuid for scan in scans), model.trained_on)
        self.failures: dict[str, str] = {}

    def run(self) -> None:
        """For `monai.bundle`, which exits non-zero only on an exception."""
        if failures := self.detect().failures:
            raise InputError(" ".join([f"{len(failures)} scans failed:", *failures.values()]))

    def detect(self) -> BatchResult:
        if not self.scans:
            raise InputError("There is nothing to search. Pass `--dataset_dir` with a scan or a folder of scans.")
        check_masks_suffice(self.model.settings["lungs"], len(self.scans))
        with distributed.sharing_work(), self.folder:
            first = distributed.is_first()
            pending = distributed.gathered(self.folder.open(self.scans) if first else [])
            if first and len(pending) < len(self.scans):
                skipped = len(self.scans) - len(pending)
                logger.info("Skipping %d scans that %s already holds.", skipped, self.folder.path)
            if first:
                warn_if_seen(self.seen)
            self._work_through(distributed.own_share(pending))
            self.failures = dict(distributed.gathered(list(self.failures.items())))
            if first:
                self.folder.close(self.failures)
        results = self.folder.results()
        ids = (scan.seriesuid for scan in self.scans if scan.seriesuid in results)
        return BatchResult({seriesuid: results[seriesuid] for seriesuid in ids}, self.failures)

    def _work_through(self, sources: list[ScanSource]) -> None:
        """While one scan is searched, the next is read and the last is written."""
        with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
            readings = [reader.submit(self._read, source) for source in sources[:1]]
            writing: Future = writer.submit(bool)
            bar = tqdm(sources, desc="Detecting", unit="scan", disable=None if distributed.is_first() else True)
            for following, source in enumerate(bar, 1):
                readings += [reader.submit(self._read, one) for one in sources[following : following + 1]]
                with self._failing_alone(source):
                    data, fingerprint = readings.pop(0).result()
                    data = apply_stages(self.finding, data)
                    writing.result()
                    writing = writer.submit(self._write, source, data, fingerprint)
            writing.result()

    def _read(self, source: ScanSource) -> tuple[Data, dict[str, str]]:
        return apply_stages(self.reading, {"image": self.read(source)}), self.folder.fingerprint(source)

    def _write(self, source: ScanSource, data: Data, fingerprint: dict[str, str]) -> None:
        about = {
            "model_version": self.model.version,
            "threshold": self.model.settings["threshold"],
            "seen_in_training": source.seriesuid in self.seen,
        }
        with self._failing_alone(source):
            self.folder.add(data, fingerprint, about)

    @contextmanager
    def _failing_alone(self, source: ScanSource) -> Iterator[None]:
        """A library's refusal of one odd scan must not cost the rest. A full disk, an OSError, does stop the batch."""
        try:
            with plain_errors():
                yield
        except InputError as error:
            named = str(source.path) in str(error)
            self.failures[source.seriesuid] = str(error) if named else f"{source.path}: {error}"
        except (ValueError, RuntimeError, MemoryError, LookupError, AttributeError) as error:
            self.failures[source.seriesuid] = f"{source.path} could not be processed: {error!r}"
