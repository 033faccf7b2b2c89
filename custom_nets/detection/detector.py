"""Searching a whole volume."""

import numpy as np
from scipy import ndimage
from torch import Tensor

from custom_nets.ct.cropping import MASS_DIAMETER_MM, halved
from custom_nets.ct.frames import Volume
from custom_nets.ct.intensity import Intensity
from custom_nets.ct.spheres import contains
from custom_nets.detection.decoding import Decoder, best_first
from custom_nets.detection.runner import Runner
from custom_nets.detection.second_stage import SecondStage
from custom_nets.detection.tiling import Tiling
from custom_nets.networks.classifier import TwoStageNetwork
from custom_nets.networks.detector import STRIDE, DetectionNetwork


class Detector:
    """Finds marks in a volume. MONAI Label replaces `network` with a loaded copy, so nothing else may hold it.

    Args:
        network: a `TwoStageNetwork` if there is a `second_stage`.
        search_masses: search again in half resolution, for findings that outgrow the training crops.
        fast: False runs the network as it is, in float32.
    """

    def __init__(
        self,
        network: DetectionNetwork | TwoStageNetwork,
        intensity: Intensity,
        tiling: Tiling,
        decoder: Decoder,
        search_masses: bool = False,
        second_stage: SecondStage | None = None,
        fast: bool = True,
    ) -> None:
        self.network, self.intensity, self.tiling, self.decoder = network, intensity, tiling, decoder
        self.search_masses, self.second_stage = search_masses, second_stage
        self._run = Runner(intensity, fast)

    def __call__(self, images: Tensor, use_inferer: bool = True) -> list[dict[str, np.ndarray]]:
        """MONAI's detector interface: what `ReadVolume` makes, with a batch axis, to each volume's `marks`."""
        volumes = (Volume(hu, lungs[0] > 0 if lungs else None, np.zeros(3)) for hu, *lungs in images.cpu().numpy())
        return [{"marks": self.search(volume)} for volume in volumes]

    def search(self, volume: Volume) -> np.ndarray:
        """(N, 5) marks in the volume's index frame, best first."""
        hu = self.intensity.blanked(volume.hu, volume.lungs)
        marks = self._marks(hu, _cells(volume, STRIDE))
        if self.search_masses:
            # A mass on the chest wall dents the lung mask more deeply than its closing can mend.
            masses = self._marks(halved(hu), ndimage.binary_dilation(_cells(volume, 2 * STRIDE)))
            masses = masses * [2, 2, 2, 2, 1] + [0.5, 0.5, 0.5, 0, 0]
            marks = _with_masses(marks, masses[masses[:, 3] > MASS_DIAMETER_MM])
        marks = marks[((marks[:, :3] > -1) & (marks[:, :3] < hu.shape)).all(1)][: self.decoder.max_marks]
        if self.second_stage is not None:
            assert isinstance(self.network, TwoStageNetwork)
            marks = self.second_stage(self.network.classifier, volume, marks)
        return marks

    def _marks(self, hu: Tensor, searched: np.ndarray) -> np.ndarray:
        network = self.network.proposer if isinstance(self.network, TwoStageNetwork) else self.network
        output = self.tiling(hu, searched, network, lambda tile: self._run(network, tile[None])[0])
        return self.decoder(output, network.anchor_diameters)


def _cells(volume: Volume, stride: int) -> np.ndarray:
    """Which cells of `stride` voxels have their centre in the searched region."""
    centres = [np.minimum(np.arange(0, side, stride) + stride // 2, side - 1) for side in volume.hu.shape]
    return np.ones([len(along) for along in centres], bool) if volume.lungs is None else volume.lungs[np.ix_(*centres)]


def _with_masses(marks: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Both lists as one, without the marks that lie inside a better one.

    In full resolution a mass is seen in part, so a likely mass takes the probability of large marks inside it.
    """
    parts = contains(masses, marks) & (marks[:, 3:4] > MASS_DIAMETER_MM / 2) & (masses[:, 4] > 0.5)
    masses[:, 4] = np.maximum(masses[:, 4], (parts * marks[:, 4:]).max(0, initial=0))
    marks = best_first(np.concatenate([masses, marks]))
    return marks[~np.tril(contains(marks, marks), -1).any(1)]
