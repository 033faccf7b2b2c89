"""Pooling in cubic windows.

The papers' attention pools over whole axes, so its answer changes with the size of the input. Pooling in windows of a
fixed size gives the same answer in a crop and in a whole scan. On an input of one window the two are equal.
"""

from torch import Tensor


def split_windows(features: Tensor, window: int | None) -> Tensor:
    """View (N, C, X, Y, Z) as (N, X/w, w, Y/w, w, Z/w, w, C). A window of None spans each whole axis."""
    batch, channels, size = features.shape[0], features.shape[1], features.shape[2:]
    x, y, z = size if window is None else [window, window, window]
    return features.permute(0, 2, 3, 4, 1).reshape(batch, size[0] // x, x, size[1] // y, y, size[2] // z, z, channels)


def join_windows(windows: Tensor) -> Tensor:
    """Undo `split_windows`."""
    return windows.flatten(5, 6).flatten(3, 4).flatten(1, 2).permute(0, 4, 1, 2, 3)


def window_means(windows: Tensor) -> Tensor:
    """Each window's mean by channel, shaped to broadcast against `windows`."""
    return windows.mean(2, keepdim=True).mean((4, 6), keepdim=True)
