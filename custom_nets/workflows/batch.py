"""Detection over many scans, into an output folder."""

import hashlib
import json
import logging
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ignite.engine import Engine
from monai.engines import Evaluator
from tqdm import tqdm

from custom_nets.ct.lungs import check_masks_suffice
from custom_nets.ct.scans import ScanSource
from custom_nets.detection.pipeline import Data, Pipeline
from custom_nets.engines import distributed
from custom_nets.engines.run_record import describe, read_trained_on, seen_in_training, warn_if_seen
from custom_nets.errors import InputError
from custom_nets.workflows.results import ResultsFolder

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class BatchResult:
    """Each finished scan's nodules, as rows of x, y, z, diameter and probability, and each failed scan's reason."""

    nodules: dict[str, list[list[float]]]
    failures: dict[str, str]


class BatchDetection(Evaluator):
    """Searches each scan that `output_dir` does not hold yet. Under torchrun, the processes share the scans."""

    def __init__(
        self, pipeline: Pipeline, scans: list[ScanSource], output_dir: str | Path, bundle_root: str | Path
    ) -> None:
        super().__init__(next(pipeline.detector.network.parameters()).device, [], decollate=False)
        self.logger.setLevel(logging.CRITICAL)  # Ignite would log each error that it then raises
        self.pipeline, self.scans, bundle = pipeline, scans, Path(bundle_root).resolve()
        self.settings = _settings(pipeline)
        self.folder = ResultsFolder(Path(str(output_dir)), bundle.name, self.settings)
        self.seen = seen_in_training((scan.seriesuid for scan in scans), read_trained_on(bundle))
        self.failures: dict[str, str] = {}

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        """For `monai.bundle`, which exits non-zero only on an exception."""
        if failures := self.detect().failures:
            raise InputError("\n".join([f"{len(failures)} scans failed:", *failures.values()]))

    def detect(self) -> BatchResult:
        if not self.scans:
            raise InputError("There is nothing to search. Pass `--dataset_dir` with a scan or a folder of scans.")
        check_masks_suffice(self.settings["lungs"], len(self.scans))
        distributed.start()
        first = distributed.is_first()
        pending = distributed.gathered(self.folder.open(self.scans) if first else [])
        if first and len(pending) < len(self.scans):
            logger.info("Skipping %d scans that %s already holds.", len(self.scans) - len(pending), self.folder.path)
        if first:
            warn_if_seen(self.seen)
        if own := distributed.own_share(pending):
            self.data_loader, self.state.epoch_length = self._read_ahead(own), len(own)
            with tqdm(desc="Detecting", total=len(own), unit="scan", disable=None if first else True) as self._bar:
                super().run()
        self.failures = dict(distributed.gathered(list(self.failures.items())))
        if first:
            self.folder.close(self.failures)
        distributed.stop()
        results = self.folder.results()
        ids = (scan.seriesuid for scan in self.scans if scan.seriesuid in results)
        return BatchResult({seriesuid: results[seriesuid]["nodules"] for seriesuid in ids}, self.failures)

    def _read(self, source: ScanSource) -> tuple[Data, dict[str, str]]:
        return self.pipeline.read(source.read()), self.folder.fingerprint(source)

    def _read_ahead(self, sources: list[ScanSource]) -> Iterator[tuple[ScanSource, Future]]:
        """Each scan is read while the one before it is searched."""
        with ThreadPoolExecutor(1) as reader:
            upcoming = reader.submit(self._read, sources[0])
            for source, following in zip(sources, [*sources[1:], None], strict=True):
                current, upcoming = upcoming, following and reader.submit(self._read, following)  # type: ignore[assignment]
                yield source, current

    def _iteration(self, engine: Engine, batch: Any) -> dict:
        source, reading = batch
        try:
            data, source_fingerprint = reading.result()
            about = {"threshold": self.settings["threshold"], "seen_in_training": source.seriesuid in self.seen}
            self.folder.add(self.pipeline.find(data), source_fingerprint, about)
        except InputError as error:
            self.failures[source.seriesuid] = str(error)
        except (ValueError, RuntimeError, MemoryError, LookupError, AttributeError) as error:
            # A library's refusal of one odd scan must not cost the rest. A full disk, an OSError, does stop the batch.
            self.failures[source.seriesuid] = f"{source.path} could not be processed: {error!r}"
        self._bar.update()
        return {}


def _settings(pipeline: Pipeline) -> dict[str, Any]:
    model = hashlib.sha256(json.dumps(describe(pipeline.detector)).encode())
    for tensor in pipeline.detector.network.state_dict().values():
        model.update(tensor.cpu().numpy().tobytes())
    settings = {"model": model.hexdigest()}
    for transform in describe([*pipeline.preprocessing, *pipeline.postprocessing]):
        settings |= {key: value for key, value in transform.items() if key != "_target_"}
    return settings
