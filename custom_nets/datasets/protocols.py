"""How another scanner or protocol would show a close-up: its kernel, slices, noise and contrast."""

import numpy as np
import torch
from torch import Tensor

from custom_nets.ct.closeups import SIDE

_PLACES = np.arange(SIDE, dtype=np.float32)


def scanned(hu: Tensor, step_mm: float, rng: np.random.Generator) -> Tensor:
    """A sharp (S, S, S) scene as a CT of random settings shows it."""
    in_plane = _kernel(rng.uniform(0.2, 0.8) / step_mm, sharpen=max(0, rng.uniform(-1, 1)))
    thickness = 0.5 * 8 ** (rng.random() ** 1.3)
    along = _slices(thickness / step_mm, rng) @ _kernel(rng.uniform(0.1, 0.3 + 0.3 * thickness) / step_mm)
    return _filtered(hu, in_plane, along) + _noise(
        step_mm, along, 110 * rng.random() ** 2 / max(thickness, 1) ** 0.5 + 5, rng
    )


def rescanned(hu: Tensor, step_mm: float, rng: np.random.Generator) -> Tensor:
    """A real (S, S, S) close-up, made sharper, softer, thicker or noisier. Half stay nearly as they are."""
    if rng.random() < 0.5:
        in_plane = along = _kernel(0, sharpen=rng.uniform(-0.5, 1.5), reach=0.8 / step_mm)
        if rng.random() < 0.2:
            along = _slices(rng.uniform(1.5, 4) / step_mm, rng)
        hu = _filtered(hu, in_plane, along) + _noise(step_mm, along, 70 * rng.random() ** 2, rng)
    return (hu + 1000) * rng.uniform(0.96, 1.04) - 1000 + rng.uniform(-15, 15)


def _kernel(sigma: float, sharpen: float = 0, reach: float | None = None) -> np.ndarray:
    """(S, S): a Gaussian blur of `sigma` voxels, then unsharp masking over `reach` voxels."""
    blur = _weights(np.exp(-0.5 * np.square((_PLACES[:, None] - _PLACES) / max(sigma, 0.01))))
    return blur + sharpen * (blur - _kernel(reach or 1.5 * sigma) @ blur) if sharpen else blur


def _slices(thickness: float, rng: np.random.Generator) -> np.ndarray:
    """(S, S): the mean over slices of this many voxels, interpolated back as a close-up is."""
    if thickness <= 1:
        return _kernel(0)
    middles = np.arange(-rng.random() * thickness, SIDE + thickness, thickness)
    shares = np.clip((thickness + 1) / 2 - np.abs(middles.clip(0, SIDE - 1)[:, None] - _PLACES), 0, 1)
    return np.clip(1 - np.abs(_PLACES[:, None] - middles) / thickness, 0, 1) @ _weights(shares)


def _weights(rows: np.ndarray) -> np.ndarray:
    rows = np.where(rows > 1e-4, rows, 0)  # denormal numbers are slow to multiply
    return rows / rows.sum(1, keepdims=True)


def _filtered(hu: Tensor, in_plane: np.ndarray, along: np.ndarray) -> Tensor:
    across, down = (torch.from_numpy(matrix).float() for matrix in (in_plane, along))
    return (across @ (across @ hu @ down.T).flatten(1)).reshape(hu.shape)


def _noise(step_mm: float, along: np.ndarray, deviation_hu: float, rng: np.random.Generator) -> Tensor:
    white = torch.from_numpy(rng.random((SIDE,) * 3, np.float32)) - 0.5
    grain = _filtered(white, _kernel(rng.uniform(0.2, 0.7) / step_mm), along)
    return grain * (deviation_hu / grain.std())
