"""Searching a whole volume."""

import numpy as np
from monai.data import MetaTensor
from scipy import ndimage
from torch import Tensor

from custom_nets.ct.cropping import HALVED_TO_INDEX, MASS_DIAMETER_MM, halved
from custom_nets.ct.frames import Volume, world_to_index
from custom_nets.ct.intensity import Intensity
from custom_nets.ct.meta_tensors import from_meta_tensor
from custom_nets.ct.spheres import contains
from custom_nets.detection.decoding import MAX_MARKS, MarkDecoder
from custom_nets.detection.tiling import Tiling
from custom_nets.findings.result import Data
from custom_nets.findings.table import Findings
from custom_nets.networks.detector import DetectionNetwork
from custom_nets.networks.encoder import STRIDE
from custom_nets.networks.runner import Runner


class Detector:
    """Finds marks in a volume. MONAI Label replaces `network` with a loaded copy, so nothing else may hold it.

    Args:
        search_masses: search again in half resolution, for findings that outgrow the training crops.
        fast: False runs the network as it is, in float32.
    """

    def __init__(
        self,
        network: DetectionNetwork,
        intensity: Intensity,
        tiling: Tiling,
        decoder: MarkDecoder,
        search_masses: bool = False,
        fast: bool = True,
    ) -> None:
        self.network, self.intensity, self.tiling, self.decoder = network, intensity, tiling, decoder
        self.search_masses, self._run = search_masses, Runner(fast)

    def __call__(self, images: MetaTensor, use_inferer: bool = True) -> list[Data]:
        """MONAI's detector interface: a batch of one (1, X, Y, Z) image to its `findings`."""
        volume = from_meta_tensor(images[0], images.meta.get("searched"))
        self.intensity.check_fits(volume.hu)
        return [{"findings": self.search(volume)}]

    def stage(self, data: Data) -> Data:
        """The same as a stage."""
        return data | self(data["image"][None])[0]

    def search(self, volume: Volume, max_marks: int = MAX_MARKS) -> Findings:
        """The volume's marks, best first."""
        hu = self.intensity.blanked(volume.hu, volume.searched)
        marks = self._marks(hu, _cells(volume, STRIDE), volume.affine, max_marks)
        if self.search_masses:
            # A mass on the chest wall dents the lung mask more deeply than its closing can mend.
            cells = ndimage.binary_dilation(_cells(volume, 2 * STRIDE))
            masses = self._marks(halved(hu), cells, volume.affine @ HALVED_TO_INDEX, max_marks)
            marks = _with_masses(marks, masses.where(masses.column("diameter_mm") > MASS_DIAMETER_MM))
        index = world_to_index(marks.centres, volume.affine)
        return marks.where(((index > -1) & (index < hu.shape)).all(1)).best_first(max_marks)

    def _marks(self, hu: Tensor, searched: np.ndarray, affine: np.ndarray, max_marks: int) -> Findings:
        def run(tile: Tensor) -> Tensor:
            return self._run(self.network, self.intensity.scaled(tile)[None, None])[0]

        output = self.tiling(hu, searched, self.network, run)
        return self.decoder(output, self.network.anchor_diameters, affine, max_marks)


def _cells(volume: Volume, stride: int) -> np.ndarray:
    """Which cells of `stride` voxels have their centre in the searched region."""
    centres = [np.minimum(np.arange(0, side, stride) + stride // 2, side - 1) for side in volume.hu.shape]
    if volume.searched is None:
        return np.ones([len(along) for along in centres], bool)
    return volume.searched[np.ix_(*centres)]


def _with_masses(marks: Findings, masses: Findings) -> Findings:
    """Both tables as one, without the marks that lie inside a better one.

    In full resolution a mass is seen in part, so a likely mass takes the probability of large marks inside it.
    """
    large = marks.where(marks.column("diameter_mm") > MASS_DIAMETER_MM / 2)
    parts = contains(masses.spheres, large.centres) & (masses.column("probability") > 0.5)
    best_part = (parts * large.column("probability")[:, None]).max(0, initial=0)
    masses = masses.with_fields(probability=np.maximum(masses.column("probability"), best_part))
    both = Findings(masses + marks).best_first()
    return both.where(~np.tril(contains(both.spheres, both.centres), -1).any(1))
