"""The output folder of `nodules detect` and `nodules measure`."""

import hashlib
import logging
import os
import shutil
from dataclasses import replace
from io import BufferedReader
from itertools import count
from pathlib import Path
from typing import Any, cast

from custom_nets.ct.dicom_headers import Slice
from custom_nets.ct.image_files import stored_files
from custom_nets.ct.input_files import InputFile, real
from custom_nets.ct.lungs import NAMED_CHOICES, mask_file
from custom_nets.ct.scans import ScanSource
from custom_nets.errors import InputError
from custom_nets.files import atomic, remove_partials, safe_name
from custom_nets.findings.result import Data, ScanResult
from custom_nets.findings.saved import RESULT, REVIEW, SavedScan, is_results_folder, read_manifest
from custom_nets.reports.identity import identity_of
from custom_nets.reports.summary import Summary
from custom_nets.workflows.locked_folder import SUMMARIES, LockedFolder
from custom_nets.workflows.scan_files import OUTDATED, upgraded, write_scan

logger = logging.getLogger(__name__)

EARLIER = "@earlier"
"""Where results go that are replaced but cannot be made again. No scan's folder has such a name."""
NOT_REACHED = "The run ended before it reached this scan. Run it again."


class ResultsFolder(LockedFolder):
    """One model's results. A scan's folder appears whole or not at all, and the tables are rebuilt from those folders.

    Args:
        settings: everything that decides the results, for telling whether a rerun may add to them.
        identify: whether the tables and pages name the patient.
    """

    def __init__(self, path: Path, model: str, settings: dict[str, Any], identify: bool = False) -> None:
        super().__init__(path)
        self.model, self.settings, self.identify = model, settings, identify

    def open(self, sources: list[ScanSource]) -> list[ScanSource]:
        """Claim the folder, and return the scans that it does not hold yet."""
        self.lock()
        if is_results_folder(self.path):
            self.manifest |= read_manifest(self.path)
        elif taken := [name for name in SUMMARIES if (self.path / name).exists()]:
            raise InputError(f"{self.path} already holds a {taken[0]} from elsewhere. Choose another folder.")
        held, _ = self.read_scans()
        self._check_settings(list(held.values()))
        pending = [one for one in sources if one.problem or not self._is_finished(one, held.get(one.seriesuid))]
        readable = [one for one in pending if not one.problem]  # a scan that is out of reach keeps its results
        self._check_not_renamed(readable, [held[key] for key in held.keys() - {one.seriesuid for one in sources}])
        # A scan that failed and has since been mended can come back under another id.
        places = {place for source in sources for place in (real(source.path), *real(source.path).parents)}
        failures = {key: why for key, why in self.manifest["failures"].items() if not _is_settled(key, places)}
        failures |= {source.seriesuid: NOT_REACHED for source in pending}
        identities = self.manifest["identities"] | {one.seriesuid: self._identity(one.slices) for one in pending}
        self.write_manifest(
            model=self.model, settings=self.settings, identify=self.identify, failures=failures, identities=identities
        )
        remove_partials(self.path)
        for name in SUMMARIES:  # or a killed run would leave tables that seem to cover it
            (self.path / name).unlink(missing_ok=True)
        for source in readable:
            self._make_way(self._folder(source.seriesuid), held.pop(source.seriesuid, None))
        for source in sources:
            saved = held.get(source.seriesuid)
            if saved and not saved.about.get("identity") and (identity := self._identity(source.slices)):
                (saved.path / OUTDATED).touch()
                replace(saved, about=saved.about | {"identity": identity}).write_result()
        return pending

    def add(self, data: Data, source_fingerprint: dict[str, str], about: dict[str, Any]) -> None:
        """Write a scan's folder. Any process of a run may, while the first holds the lock."""
        about = about | {"model": self.model, "identity": self._identity(data["scan"].slices)}
        with atomic(self._folder(data["scan"].seriesuid)) as folder:
            folder.mkdir()
            write_scan(folder, data, source_fingerprint, about)

    def close(self, failures: dict[str, str]) -> None:
        """Write the tables and the worklist over every scan in the folder, and free it."""
        with self:
            self.manifest["failures"] |= failures
            scans, failed = self.bring_up_to_date()
            self.write_summaries([*failed, *map(Summary.of, scans.values())])

    def fingerprint(self, source: ScanSource) -> dict[str, str]:
        """Digests of where a scan is, and of what it and its mask hold. A path itself could name the patient."""
        content, masks = hashlib.sha256(), _masks(self.settings)
        paths = [] if source.slices else stored_files(source.path)
        if masks not in NAMED_CHOICES:
            paths += stored_files(mask_file(Path(masks), source.seriesuid))
        own = sorted({one.file for one in source.slices}, key=lambda file: file.path)  # a zip may hold other scans too
        for file in (*own, *(InputFile(path, path) for path in paths)):
            with file.open() as stream:
                content.update(hashlib.file_digest(cast(BufferedReader, stream), "sha256").digest())
        return {"place": _place(source), "content": content.hexdigest()}

    def results(self) -> dict[str, ScanResult]:
        """Each finished scan's result with its review, by seriesuid."""
        return {seriesuid: Summary.of(saved).result for seriesuid, saved in self.read_scans()[0].items()}

    def _folder(self, seriesuid: str) -> Path:
        return self.path / safe_name(seriesuid)

    def _identity(self, slices: list[Slice]) -> dict[str, str]:
        return identity_of(slices) if self.identify else {}

    def _check_settings(self, held: list[SavedScan]) -> None:
        if self.manifest["identify"] and not self.identify:
            raise InputError(f"{self.path} names its patients. Pass `--identify` again, or choose another folder.")
        if not held:
            return
        before = self.manifest.get("settings", {})
        changed = [key for key, value in self.settings.items() if before.get(key) != value]
        if all(one.is_earlier for one in held):  # whose weights and thresholds cannot be today's
            model = (held[0].about or upgraded(held[0])[0].about).get("model", self.model)
            changed = ["model"] * (model != self.model) + ["lungs"] * (_masks(before) != _masks(self.settings))
        if changed:
            raise InputError(f"{self.path} holds results with another {' and '.join(changed)}. Choose another folder.")

    def _check_not_renamed(self, sources: list[ScanSource], others: list[SavedScan]) -> None:
        """A scan that came back under a new id would be listed twice, and be parted from its review."""
        by_place = {saved.fingerprint["place"]: saved for saved in others}
        for source in sources:
            if (saved := by_place.get(_place(source))) and saved.fingerprint == self.fingerprint(source):
                raise InputError(
                    f"{self.path} holds {source.path} as {saved.result.seriesuid}, and it would now be called "
                    f"{source.seriesuid}. Give scans that share an id names of their own, or choose another folder."
                )

    def _is_finished(self, source: ScanSource, saved: SavedScan | None) -> bool:
        folder = self._folder(source.seriesuid)
        if saved is None:
            if folder.exists() and not (folder / RESULT).is_file():
                raise InputError(f"{folder} exists and holds no results. Choose another output folder.")
            return False
        earlier, now = saved.fingerprint, self.fingerprint(source)
        if earlier["content"] != now["content"] and earlier["place"] != now["place"]:
            raise InputError(f"{folder} holds the results of another scan than {source.path}. Choose another folder.")
        # An earlier version's search is done again, unless a reader has decided on its findings.
        return earlier["content"] == now["content"] and (bool(saved.decisions) or not saved.is_earlier)

    def _make_way(self, folder: Path, saved: SavedScan | None) -> None:
        if not folder.exists():
            return
        if (folder / REVIEW).exists() or saved is None or saved.is_earlier:
            places = (self.path / EARLIER / f"{folder.name}-{number}" for number in count(1))
            place = next(one for one in places if not one.exists())
            place.parent.mkdir(exist_ok=True)
            logger.info("The earlier results in %s are kept in %s.", folder, folder.rename(place))
        else:
            shutil.rmtree(folder)


def _place(source: ScanSource) -> str:
    return hashlib.sha256(bytes(real(source.path))).hexdigest()


def _masks(settings: dict[str, Any]) -> str:
    """auto for any way of finding the lungs, none, or where their masks are."""
    lungs = settings.get("lungs", "none")
    return "auto" if lungs == "threshold" else lungs


def _is_settled(failed_id: str, places: set[Path]) -> bool:
    """What failed before any series was found in it has its path for an id.

    Args:
        places: this run's scans and the folders above them. Among those, it has been tried again or removed.
    """
    path = Path(failed_id)
    return path.is_absolute() and (path in places or (path.parent in places and not os.path.lexists(path)))
