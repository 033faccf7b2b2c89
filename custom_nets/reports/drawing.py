"""Arrays as what a page can show: JPEG for grey levels, and SVG paths for outlines."""

import base64
import io

import numpy as np
from contourpy import contour_generator
from PIL import Image

from custom_nets.reports.views import LUNG_WINDOW_HU

WINDOWS_HU = {"lung": LUNG_WINDOW_HU, "soft": (-160, 240)}
STORED_HU = np.interp(np.arange(256), [0, 136, 255], [-1024, -160, 240])
"""What each stored grey level stands for. Soft tissue gets finer steps, so that one picture serves both windows."""
JPEG_URL = "data:image/jpeg;base64,"
QUALITIES = (90, 82, 72, 60, 45, 30, 20)

_LOWEST, _HIGHEST = int(STORED_HU[0]), int(STORED_HU[-1])
_LEVEL_OF = np.interp(np.arange(_LOWEST, _HIGHEST + 1), STORED_HU, np.arange(256)).round().astype(np.uint8)


def stored_levels(hu: np.ndarray) -> np.ndarray:
    return _LEVEL_OF.take((hu - _LOWEST).astype(np.int16), mode="clip")


def window_table(name: str) -> np.ndarray:
    """(256,) the brightness, from 0 to 1, of each stored level in a window."""
    return np.interp(STORED_HU, WINDOWS_HU[name], [0, 1])


def jpeg_url(grey: np.ndarray, most_bytes: int) -> str:
    """The best JPEG that fits, or else the smallest that is fit to look at."""
    picture = Image.fromarray(np.ascontiguousarray(grey))
    for quality in QUALITIES:
        picture.save(buffer := io.BytesIO(), "JPEG", quality=quality)
        if buffer.tell() <= most_bytes:
            break
    return JPEG_URL + base64.b64encode(buffer.getvalue()).decode()


def from_jpeg_url(url: str) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(url.removeprefix(JPEG_URL))))


def outline_path(share: np.ndarray, pixel: float, top: float = 0) -> str:
    """An SVG path round the pixels over one half. A pixel is `pixel` units wide, and the first row starts at `top`."""
    if share.max() <= 0.5:
        return ""
    loops = contour_generator(z=np.pad(share, 1)).lines(0.5)
    points = ((np.asarray(loop)[::2] - 0.5) * pixel + [0, top] for loop in loops)
    return "".join("M" + " ".join(map(str, loop.round(1).ravel().tolist())) + "Z" for loop in points)
