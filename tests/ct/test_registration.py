import numpy as np

from custom_nets.ct.registration import masked_correlation


def test_each_window_gets_pearsons_r_over_the_marked_voxels():
    rng = np.random.default_rng(0)
    large, small = rng.normal(0, 100, (13, 11, 17)), rng.normal(0, 100, (9, 8, 12))
    weights = rng.random(small.shape) < 0.6
    windows = np.lib.stride_tricks.sliding_window_view(large, small.shape)[..., weights]
    expected = np.apply_along_axis(lambda window: np.corrcoef(window, small[weights])[0, 1], 3, windows)
    np.testing.assert_allclose(masked_correlation(large, small, weights), expected, atol=1e-4)
