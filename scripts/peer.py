"""The network of the MONAI model zoo's lung-nodule detector, with random weights, for timing."""

import time

import torch
from monai.apps.detection.networks.retinanet_network import RetinaNetClassificationHead, RetinaNetRegressionHead
from monai.networks.blocks.feature_pyramid_network import FeaturePyramidNetwork, LastLevelMaxPool
from monai.networks.nets import resnet50
from torch import Tensor, nn

VOXEL_LITRES = 0.703125 * 0.703125 * 1.25 / 1e6
WINDOW = (128, 128, 48)


class Peer(nn.Module):
    """A ResNet-50 RetinaNet with a pyramid on layers 1 and 2. MONAI's own builder for it needs torchvision."""

    def __init__(self) -> None:
        super().__init__()
        self.resnet = resnet50(n_input_channels=1, conv1_t_size=7, conv1_t_stride=(2, 2, 1))
        self.pyramid = FeaturePyramidNetwork(3, [256, 512], 256, LastLevelMaxPool(3))
        self.heads = nn.ModuleList([RetinaNetClassificationHead(256, 3, 1, 3), RetinaNetRegressionHead(256, 3, 3)])

    def forward(self, image: Tensor) -> list[list[Tensor]]:
        resnet = self.resnet
        first = resnet.layer1(resnet.maxpool(resnet.act(resnet.bn1(resnet.conv1(image)))))
        levels = list(self.pyramid({"0": first, "1": resnet.layer2(first)}).values())
        return [head(levels) for head in self.heads]


@torch.inference_mode()
def peer_seconds_per_litre(device: torch.device) -> float:
    """Float32 on one window, the better of two runs. Overlap, reading and decoding are left out, which flatters it."""
    network, image, seconds = Peer().eval().to(device), torch.randn(1, 1, *WINDOW, device=device), []
    for _ in range(2):
        start = time.perf_counter()
        network(image)[-1][-1].cpu()
        seconds.append(time.perf_counter() - start)
    return min(seconds) / (image.numel() * VOXEL_LITRES)
