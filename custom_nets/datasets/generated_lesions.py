"""Lumpy blobs painted into a network's input, to stand in for the lesions that a data set lacks."""

import torch
from torch import Tensor
from torch.nn import functional

DIAMETERS = (4, 36)
"""In voxels. In the search at half resolution the largest are masses."""
DENSITIES = (-0.3, 0.7)
"""From ground glass to soft tissue, on the input's scale of -1 to 1."""
SIDE_PER_LESION = 32


def with_generated_lesions(images: Tensor) -> Tensor:
    """A copy of (N, 1, X, Y, Z) inputs with a lesion near the middle of each cube of 32 voxels."""
    count, size = len(images), images.shape[2:]
    cubes = [max(1, side // SIDE_PER_LESION) for side in size]

    def random(*shape: int) -> Tensor:
        return torch.rand(count, *shape, device=images.device)

    def by_cube(channels: int = 1) -> Tensor:
        return functional.interpolate(random(channels, *cubes), size)

    axes = [
        (torch.arange(side, device=images.device) + 0.5) % (side / n) - side / n / 2
        for side, n in zip(size, cubes, strict=True)
    ]
    offsets = (torch.stack(torch.meshgrid(axes, indexing="ij")) + 4 * by_cube(3) - 2) * (0.8 + 0.4 * by_cube(3))
    radius = DIAMETERS[0] / 2 * (DIAMETERS[1] / DIAMETERS[0]) ** by_cube()
    lumps = 0.75 + 0.5 * functional.interpolate(random(1, *(side // 4 for side in size)), size, mode="trilinear")
    filling = ((radius * lumps - offsets.square().sum(1, keepdim=True).sqrt()) / 2 + 0.5).clamp(0, 1)
    density = DENSITIES[0] + (DENSITIES[1] - DENSITIES[0]) * by_cube().sqrt()
    return images + filling * (density - images).clamp(min=0)
