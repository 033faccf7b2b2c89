"""The network that finds each lung's field and the dense lesions in it."""

from collections.abc import Sequence

import torch
from monai.networks.nets import DynUNet
from torch import Tensor, nn

from custom_nets.networks.weights import StrictNetwork

FIELD_SPACING_MM = 6.0
MAPS = ("field", "left", "lesion")
"""The output channels. `left` tells the lungs apart, and means something only within the field."""


def _window(hu: Tensor, low: int, high: int) -> Tensor:
    """From 0 to 2. Air is 0, so the convolutions' padding looks the same as air round the scan."""
    return (hu.clamp(low, high) - low) * (2 / (high - low))


class LungFieldNet(StrictNetwork):
    """A U-Net whose first level packs cells of 2 x 2 x 2 voxels into channels, since thin layers are slow on a CPU.

    Args:
        filters: the channels of each level.
    """

    def __init__(self, filters: Sequence[int] = (32, 48, 64)) -> None:
        super().__init__()
        levels = len(filters)
        self.multiple = 2**levels
        self.pack = nn.Conv3d(3, 16, 2, stride=2)
        self.unet = DynUNet(
            spatial_dims=3,
            in_channels=16,
            out_channels=32,
            kernel_size=[3] * levels,
            strides=[1] + [2] * (levels - 1),
            upsample_kernel_size=[2] * (levels - 1),
            filters=filters,
            norm_name="batch",
            act_name=("relu", {"inplace": True}),
        )
        self.unpack = nn.ConvTranspose3d(32, len(MAPS), 2, stride=2)
        self.unpack.bias = nn.Parameter(torch.tensor([-1.5, 0.0, -4.0]))  # about the log-odds of each map

    def forward(self, hu: Tensor) -> Tensor:
        """(N, 1, X, Y, Z) Hounsfield units at 6 mm along the LPS axes to (N, 3, X, Y, Z) logits of `MAPS`.

        Each side must divide by `multiple`.
        """
        # Everything, soft tissue, and lung against air.
        windows = torch.cat([_window(hu, -1000, 300), _window(hu, -150, 300), _window(hu, -1000, -750)], 1)
        features = self.unet(self.pack(windows.contiguous(memory_format=torch.channels_last_3d)))
        assert isinstance(features, Tensor)  # TorchScript must be told
        return self.unpack(features)
