"""The lung-field bundle outside a detector."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from custom_nets.ct.image_files import write_image
from custom_nets.ct.scans import ScanSource
from custom_nets.detection.lung_field import FindLungs
from custom_nets.detection.stages import Stage
from custom_nets.errors import InputError
from custom_nets.files import safe_name
from custom_nets.networks.lung_field import LungFieldNet
from custom_nets.workflows.bundles import stage_of


@cache
def shipped_stage() -> Stage:
    """On the CPU, which a data loader's worker can use too."""
    return stage_of("lung_field_segmentation", device="cpu")


class LabelMapWriter:
    """Writes SERIESUID.nii.gz for each scan: 1 right lung, 2 left lung, 3 lesion. Training reads such masks."""

    def __init__(
        self, network: LungFieldNet, scans: Sequence[ScanSource], output_dir: str | Path, fast: bool = True
    ) -> None:
        self.stage, self.scans, self.output_dir = FindLungs(network, fast=fast), scans, Path(str(output_dir))

    def run(self) -> None:
        """A bad scan is reported once the rest have finished."""
        problems = []
        for source in self.scans:
            path = self.output_dir / f"{safe_name(source.seriesuid)}.nii.gz"
            try:
                if path.exists():
                    raise InputError(f"{path} exists, and may hold corrections. Remove it, or choose another folder.")
                scan = source.read()
                write_image(self.stage({"scan": scan})["lung_field"].label_map(scan.image), path)
            except InputError as error:
                problems.append(str(error))
        if problems or not self.scans:
            raise InputError("\n".join(problems) or "Give the scans as `--dataset_dir`.")
