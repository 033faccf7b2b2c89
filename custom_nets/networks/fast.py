"""Running a network as fast as the hardware allows without changing what it finds."""

import copy

import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval


def has_native_bfloat16() -> bool:
    """Emulated bfloat16 is slower than float32, so only the processor's own instructions count.

    Setting ATEN_CPU_CAPABILITY=avx2 turns it off, along with PyTorch's other wide instructions.
    """
    has_instructions = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return bool(has_instructions) and torch.backends.cpu.get_cpu_capability() == "AVX512"


def mixed_precision(device: torch.device) -> torch.autocast:
    """Autocast to float16 on a GPU, and to bfloat16 on a processor that has it."""
    return torch.autocast(device.type, enabled=device.type == "cuda" or has_native_bfloat16())


def folded(network: nn.Module) -> nn.Module:
    """A copy for inference, with each batch norm that follows a convolution folded into it."""
    network = copy.deepcopy(network).eval().requires_grad_(False)
    for layers in [module for module in network.modules() if isinstance(module, nn.Sequential)]:
        for index in range(len(layers) - 1):
            conv, norm = layers[index], layers[index + 1]
            if isinstance(conv, nn.Conv3d | nn.ConvTranspose3d) and isinstance(norm, nn.BatchNorm3d):
                layers[index] = fuse_conv_bn_eval(conv, norm, transpose=conv.transposed)
                layers[index + 1] = nn.Identity()
    return network.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
