"""What a researcher might write and name in a config."""

import torch
from torch import nn


class OwnBlock(nn.Sequential):
    def __init__(self, inputs, outputs):
        super().__init__(nn.Conv3d(inputs, outputs, 3, padding=1), nn.GroupNorm(2, outputs), nn.GELU())


class OwnDataset(torch.utils.data.Dataset):
    """Bright cubes in the dark."""

    def __len__(self):
        return 6

    def __getitem__(self, index):
        image = torch.full((1, 24, 24, 24), -0.75)
        image[:, 8:14, 8:14, index + 6 : index + 12] = 0.5
        return {"image": image, "box": torch.tensor([[8.0, 8, index + 6, 14, 14, index + 12]])}


def add_height(data):
    return data | {"findings": data["findings"].with_fields(height_cm=data["findings"].column("z") / 10)}
