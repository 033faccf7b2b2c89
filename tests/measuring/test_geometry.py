import numpy as np
import pytest

from custom_nets.ct.frames import grid_image
from custom_nets.measuring.geometry import sizes
from custom_nets.measuring.outlining import Outlined
from custom_nets.measuring.touching import separated

STEP, CENTRE = 0.2, np.array([40.0, -70.0, 300.0])
X, Y, Z = (np.indices((101, 101, 101)) - 50) * STEP


def outline(mask):
    return grid_image(mask.astype(np.uint8), CENTRE - 50 * STEP, STEP)


def test_the_axes_are_axial_and_lie_where_the_nodule_does():
    along, across = 0.8 * X + 0.6 * Y, 0.8 * Y - 0.6 * X
    found = sizes(outline((along / 6) ** 2 + (across / 3) ** 2 + (Z / 9) ** 2 < 1))
    assert found["volume_mm3"] == pytest.approx(4 / 3 * np.pi * 6 * 3 * 9, rel=0.01)
    assert [found[name] for name in ("long_mm", "short_mm", "mean_mm")] == pytest.approx([12, 6, 9], abs=0.25)
    expected = np.array([[[-4.8, -3.6, 0], [4.8, 3.6, 0]], [[1.8, -2.4, 0], [-1.8, 2.4, 0]]])
    assert found["axes"] - CENTRE == pytest.approx(expected, abs=0.8)


def test_one_voxel_is_as_wide_as_itself():
    assert sizes(outline((X == 0) & (Y == 0) & (Z == 0)))["mean_mm"] == STEP


def test_one_outline_round_two_marked_nodules_is_cut_at_its_waist():
    both = outline((np.sqrt((X + 4) ** 2 + Y**2 + Z**2) < 5) | (np.sqrt((X - 3.5) ** 2 + Y**2 + Z**2) < 3))
    found, repeats = separated([Outlined(CENTRE + np.array([x, 0, 0]), both, both, {}) for x in (-4, 3.5)])
    assert not repeats
    assert [sizes(one.outline)["diameter_mm"] for one in found] == pytest.approx([10, 6], abs=0.15)
    assert not np.any(np.array(found[0].outline & found[1].outline))
