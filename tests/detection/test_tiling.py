from types import SimpleNamespace

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from custom_nets.detection.tiling import Tiling


def stand_in(window):
    return SimpleNamespace(size_multiple=16, anchor_diameters=[10], attention_window=window)


@given(st.tuples(*[st.integers(8, 110)] * 3), st.sampled_from([None, 16]), st.sampled_from([8, 16]))
def test_each_cell_gets_its_own_voxels_from_tiles_of_a_legal_size(shape, window, halo):
    hu, sides = torch.rand(shape), set()

    def first_voxel_of_each_cell(tile):
        sides.update(tile.shape)
        return tile[::4, ::4, ::4].expand(5, -1, -1, -1)

    expected = hu[::4, ::4, ::4]
    output = Tiling(48, halo)(hu, np.ones(expected.shape, bool), stand_in(window), first_voxel_of_each_cell)
    assert torch.equal(output[0, 0], expected)
    assert sides <= ({16, 32, 48} if window else {48})


def test_tiles_without_lung_are_skipped():
    searched, tiles = np.zeros((25, 25, 25), bool), []
    searched[0, 0, 0] = True
    output = Tiling(48, 8)(
        torch.rand(100, 100, 100), searched, stand_in(None), lambda t: tiles.append(t) or torch.ones(5, 12, 12, 12)
    )
    assert len(tiles) == 1
    assert torch.equal(output[0, 0].isfinite(), torch.from_numpy(searched))


def test_the_edge_is_drawn_out_and_not_mirrored():
    hu, tiles = torch.rand(20, 30, 40), []
    Tiling(48, 8)(hu, np.ones((5, 8, 10), bool), stand_in(None), lambda t: tiles.append(t) or torch.ones(5, 12, 12, 12))
    assert np.array_equal(tiles[0], np.pad(hu, [(4, 24), (4, 14), (4, 4)], "edge"))
