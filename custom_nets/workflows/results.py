"""The output folder of `nodules detect`."""

import hashlib
import logging
import shutil
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from custom_nets.ct.image_files import stored_files
from custom_nets.ct.lungs import mask_file
from custom_nets.ct.meta_tensors import from_meta_tensor
from custom_nets.ct.scans import ScanSource
from custom_nets.errors import InputError
from custom_nets.files import atomic, read_json, remove_partials, safe_name, write_json
from custom_nets.findings.csv_tables import marks_table, write_table
from custom_nets.findings.markups import slicer_markups
from custom_nets.findings.result import Data, ScanResult
from custom_nets.findings.table import Findings, Nodule
from custom_nets.reports.page import index_page, scan_page

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
MANIFEST, RESULT = "detection.json", "result.json"
SUMMARIES = ("nodules.csv", "candidates.csv", "scans.csv", "index.html")


class ResultsFolder:
    """One model's results. A scan's folder appears whole or not at all, and the tables are rebuilt from those folders.

    Args:
        settings: everything that decides the results, for telling whether a rerun may add to them.
    """

    def __init__(self, path: Path, model: str, settings: dict[str, Any]) -> None:
        self.path, self.model, self.settings = path, model, settings
        self.failures: dict[str, str] = {}

    def open(self, sources: list[ScanSource]) -> list[ScanSource]:
        """Claim the folder, and return the scans that it does not hold yet."""
        if (self.path / MANIFEST).exists():
            manifest = read_json(self.path / MANIFEST)
            changed = [key for key, value in self.settings.items() if manifest["settings"].get(key) != value]
            if changed and self.results():
                raise InputError(
                    f"{self.path} holds results with another {' and '.join(changed)}. Choose another folder."
                )
            self.failures = manifest["failures"]
        elif taken := [name for name in SUMMARIES if (self.path / name).exists()]:
            raise InputError(f"{self.path} already holds a {taken[0]} from elsewhere. Choose another folder.")
        pending = [source for source in sources if not self._is_finished(source)]
        # A scan that failed and has since been mended can come back under another id.
        self.failures = {key: why for key, why in self.failures.items() if not _was_retried(key, sources)}
        self._write_manifest()
        remove_partials(self.path)
        for name in SUMMARIES:  # or a killed run would leave tables that seem to cover it
            (self.path / name).unlink(missing_ok=True)
        for source in pending:
            if self._folder(source.seriesuid).exists():
                shutil.rmtree(self._folder(source.seriesuid))
        return pending

    def add(self, data: Data, source_fingerprint: dict[str, str], about: dict[str, Any]) -> None:
        scan, nodules = data["scan"], _as_rows(data["findings"])
        with atomic(self._folder(scan.seriesuid)) as folder:
            folder.mkdir()
            page = scan_page(
                scan, from_meta_tensor(data["image"], data["searched"]), nodules, about | {"model": self.model}
            )
            (folder / "report.html").write_text(page, "utf-8", "backslashreplace")
            write_json(folder / "nodules.mrk.json", slicer_markups(nodules))
            if scan.slices and self._write_structured_report:
                self._write_structured_report(scan.slices, nodules, self.model, folder / "nodules.sr.dcm")
            marks = {"nodules": nodules.tolist(), "candidates": _as_rows(data["candidates"]).tolist()}
            write_json(folder / RESULT, {"seriesuid": scan.seriesuid, "input": source_fingerprint, **marks})

    def close(self, failures: dict[str, str]) -> None:
        """Write the tables and the index, over every scan in the folder."""
        results = self._stored()
        self.failures = {key: why for key, why in (self.failures | failures).items() if key not in results}
        self._write_manifest()
        failed = [{"seriesuid": seriesuid, "failure": why} for seriesuid, why in self.failures.items()]
        status = [(key, "failed", "", why) for key, why in self.failures.items()]
        status += [(key, "done", str(len(result["nodules"])), "") for key, result in results.items()]
        write_table(pd.DataFrame(status, columns=["seriesuid", "status", "nodules", "reason"]), self.path / "scans.csv")
        for key in ("nodules", "candidates"):
            marks = {seriesuid: _from_rows(result[key]) for seriesuid, result in results.items()}
            write_table(marks_table(marks), self.path / f"{key}.csv")
        done = [result | {"folder": safe_name(seriesuid)} for seriesuid, result in results.items()]
        with atomic(self.path / "index.html") as partial:
            partial.write_text(index_page(failed + done, self.model), "utf-8", "backslashreplace")

    def fingerprint(self, source: ScanSource) -> dict[str, str]:
        """Digests of where a scan is, and of what it and its mask hold. A path itself could name the patient."""
        content, files = hashlib.sha256(), source.files
        if self.settings["lungs"] not in ("auto", "none"):
            files += stored_files(mask_file(Path(self.settings["lungs"]), source.seriesuid))
        for path in files:
            with path.open("rb") as file:
                content.update(hashlib.file_digest(file, "sha256").digest())
        return {"place": hashlib.sha256(bytes(source.path.resolve())).hexdigest(), "content": content.hexdigest()}

    def results(self) -> dict[str, ScanResult]:
        return {
            key: ScanResult(key, _from_rows(one["nodules"]), _from_rows(one["candidates"]))
            for key, one in self._stored().items()
        }

    def _stored(self) -> dict[str, dict[str, Any]]:
        """Each finished scan's result.json, by seriesuid."""
        results = (read_json(path) for path in sorted(self.path.glob(f"[!.]*/{RESULT}")))
        return {result["seriesuid"]: result for result in results}

    def _folder(self, seriesuid: str) -> Path:
        return self.path / safe_name(seriesuid)

    def _write_manifest(self) -> None:
        manifest = {"format_version": FORMAT_VERSION, "settings": self.settings, "failures": self.failures}
        write_json(self.path / MANIFEST, manifest)

    def _is_finished(self, source: ScanSource) -> bool:
        folder = self._folder(source.seriesuid)
        if not folder.exists():
            return False
        if not (folder / RESULT).is_file():
            raise InputError(f"{folder} exists and holds no results. Choose another output folder.")
        earlier, now = read_json(folder / RESULT)["input"], self.fingerprint(source)
        if earlier["content"] != now["content"] and earlier["place"] != now["place"]:
            raise InputError(f"{folder} holds the results of another scan than {source.path}. Choose another folder.")
        return earlier["content"] == now["content"]

    @cached_property
    def _write_structured_report(self) -> Any:
        try:
            from custom_nets.reports.structured_report import write_structured_report
        except ImportError:
            logger.warning('No DICOM SR is written. For that, install the extra: pip install ".[dicom]" in a clone.')
            return None
        return write_structured_report


def _as_rows(findings: Findings) -> np.ndarray:
    return np.column_stack([findings.spheres, findings.column("probability")])


def _from_rows(rows: list[list[float]]) -> Findings:
    return Findings(Nodule(*row) for row in rows)


def _was_retried(failed_id: str, sources: list[ScanSource]) -> bool:
    """What failed before any series was found in it has its path for an id."""
    return any(
        failed_id == source.seriesuid
        or (Path(failed_id).is_absolute() and source.path.resolve().is_relative_to(failed_id))
        for source in sources
    )
