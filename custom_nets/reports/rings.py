"""Laying out an overview's rings and their numbers, so that each can be read and clicked in a crowd."""

from typing import Any

import numpy as np

EMS_ACROSS = 26
"""An overview's width, in the height of its numbers."""
APART = 1 / 100
"""The least distance between two rings' centres, as a share of the width: three pixels on a phone."""

_TURNS = np.exp(1j * np.pi * (np.arange(16) / 8 - 0.25))


def lay_out(circles: np.ndarray, width: float, height: float) -> list[dict[str, Any]]:
    """Rings round (N, 3) rows of x, y and radius in millimetres.

    A ring has `x`, `y` and `r`; the radius `core` within which no other ring is nearer; and, unless there is no room,
    the `label`'s centre and the `leader` line to it.
    """
    em, apart = width / EMS_ACROSS, APART * width
    centres, radii = circles[:, 0] + 1j * circles[:, 1], circles[:, 2] + 0.35 * em
    for index in range(1, len(centres)):  # findings behind each other part, by less than the ring's margin if they can
        places = centres[index] + np.append(0, np.outer(apart * np.arange(1, 7) / 2, _TURNS))
        centres[index] = places[(np.abs(places[:, None] - centres[:index]).min(1) >= apart).argmax()]
    rings, labels = [], np.empty(0, complex)
    half = 0.36 * em * len(str(len(circles))) + 0.05 * em + 0.55j * em
    for index, (centre, radius) in enumerate(zip(centres, radii, strict=True)):
        core = np.abs(np.delete(centres, index) - centre).min(initial=2 * radius) / 2
        ring: dict[str, Any] = {"x": centre.real, "y": centre.imag, "r": radius, "core": core}
        places = centre + np.outer(radius + abs(half) + em * (np.arange(5) + 0.15), _TURNS).ravel()
        free = _within(places - complex(width, height) / 2, complex(width, height) / 2 - 1.2 * em * (1 + 1j) - half)
        free &= ~_within(places[:, None] - labels, 2 * half).any(1)
        reach = np.minimum(radii, em) * 0.8 * (1 + 1j)  # a number may stand inside a mass's ring
        free &= ~_within(places[:, None] - centres, half + reach).any(1)
        if free.any():
            to_rings = np.abs(np.abs(places[:, None] - centres) - radii)
            plain = to_rings[:, index] + 0.3 * em < np.delete(to_rings, index, 1).min(1, initial=np.inf)
            label = places[(free * (1 + plain)).argmax()]  # if it can, nearer to its own ring than to any other
            labels, heading = np.append(labels, label), (label - centre) / abs(label - centre)
            ends = centre + radius * heading, label - 0.75 * abs(half) * heading
            ring |= {"label": [label.real, label.imag], "leader": [xy for end in ends for xy in (end.real, end.imag)]}
        rings.append({key: np.round(value, 2).tolist() for key, value in ring.items()})
    return rings


def _within(offsets: np.ndarray, half: complex | np.ndarray) -> np.ndarray:
    return (np.abs(offsets.real) < np.real(half)) & (np.abs(offsets.imag) < np.imag(half))
