"""Grad-CAM for one finding."""

import copy
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from monai.visualize import GradCAM
from torch import Tensor, nn

from custom_nets.ct.cropping import Crop
from custom_nets.ct.frames import grid_image, index_to_world, world_to_index
from custom_nets.ct.image_files import write_image
from custom_nets.ct.meta_tensors import from_meta_tensor
from custom_nets.ct.spheres import contains
from custom_nets.errors import InputError
from custom_nets.findings.table import Findings, Nodule
from custom_nets.networks.detector import DetectionNetwork, anchor_logits
from custom_nets.reports.plots import plot_patches, probability_text
from custom_nets.reports.views import PLANES
from custom_nets.workflows.api import NoduleDetector

CROP_SIZE = 96
"""Small enough for the stem to take it whole, so that a layer's hook is called once."""
PIXELS = 192


class _CentreLogit(nn.Module):
    """A detector as the one-class classifier that Grad-CAM wants: its best logit at the middle of the input."""

    def __init__(self, network: DetectionNetwork) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).cpu().eval()
        for module in self.network.modules():
            if isinstance(module, nn.ReLU):
                module.inplace = False  # it would overwrite what Grad-CAM's hooks keep

    def forward(self, image: Tensor) -> Tensor:
        logits = anchor_logits(self.network(image))
        middle = slice(logits.shape[2] // 2 - 1, logits.shape[2] // 2 + 1)
        return logits[:, :, middle, middle, middle].flatten(1).amax(1, keepdim=True)


def grad_cam(network: DetectionNetwork, image: Tensor, layer: str) -> np.ndarray:
    """A (S, S, S) input to a map of the same size, scaled to a peak of one."""
    model = _CentreLogit(network)
    layers = [name for name, module in model.network.named_modules() if name and not isinstance(module, nn.ModuleList)]
    # The insides of the attention modules work on pooled tensors, which have no place in the scan.
    layers = [name for name in layers if not any(f"{part}." in name for part in ("attention", "interaction", "gate"))]
    if layer not in layers:
        outer = (name for name in layers if name.count(".") <= 2 and ".stem." not in name and "head." not in name)
        raise InputError(f"The network has no layer {layer} with a map. Some that it has: {', '.join(outer)}.")
    # MONAI's default normaliser turns the map upside down.
    cam = GradCAM(model, f"network.{layer}", postprocessing=lambda heat: heat / heat.max().clamp(min=1e-30))
    return cam(image[None, None].requires_grad_(), class_idx=0)[0, 0].detach().numpy()


def _numbered_marks(findings: Findings, candidates: Findings) -> list[Nodule]:
    """The detector's mark for each finding in the report's order, and then its other marks, best first."""
    within = contains(findings.spheres, candidates.centres)
    marks = [
        one.with_fields(x=own[0].x, y=own[0].y, z=own[0].z) if (own := candidates.where(inside)) else one
        for one, inside in zip(findings, within.T, strict=True)
    ]
    return [*marks, *candidates.where(within.sum(1) == 0)]


def explain(
    scan: str | Path,
    out: str | Path,
    model: str | Path = "two_stage",
    finding: int = 1,
    layers: Sequence[str] | None = None,
    lungs: str = "auto",
) -> list[Path]:
    """Write a picture, and a NIfTI map on the scan's grid for each layer of the detector. Return the files."""
    detector = NoduleDetector(model, lungs=lungs)
    data, network = detector.run_stages(scan), detector.config.get_parsed_content("network")
    marks = _numbered_marks(data["findings"], data["candidates"])
    if finding > len(marks):
        raise InputError(f"{scan} has only {len(marks)} marks, so there is no finding {finding}.")
    layers = layers or [f"decoder.{len(network.decoder) - 1}", *(["interaction"] if network.ciu else [])]
    image, intensity = data["scan"].image, detector.config.get_parsed_content("intensity")
    volume, mark = from_meta_tensor(data["image"], data["searched"]), marks[finding - 1]
    index = np.floor(world_to_index(mark.centre[None], volume.affine)) + 0.5
    # Along the world's axes, however the stages have turned the image.
    crop = Crop(index[0], np.linalg.inv(volume.affine[:3, :3]), CROP_SIZE)
    (centre,), pixels = index_to_world(index, volume.affine), intensity.scaled(crop.cut(volume, intensity))
    files, rows = [Path(out, f"finding_{finding}.png")], {}
    for layer in layers:
        with torch.enable_grad():
            heat = grid_image(grad_cam(network, pixels, layer), centre - (CROP_SIZE - 1) / 2)
        files.append(Path(out, f"finding_{finding}_{layer}.nii.gz"))
        write_image(sitk.Resample(heat, image), files[-1])
        rows[layer] = [
            {
                "grey": plane.stack(image, centre, CROP_SIZE, PIXELS)[0],
                "heat": plane.values(heat, centre, CROP_SIZE, PIXELS)[0],
                "title": f"{plane.name}: {plane.letters[0]} at left, {plane.letters[2]} on top",
            }
            for plane in PLANES
        ]
    unreported = "" if finding <= len(data["findings"]) else ", not reported"
    plot_patches(rows, CROP_SIZE, files[0], f"Finding {finding}: {probability_text(mark.probability)}{unreported}")
    return files
