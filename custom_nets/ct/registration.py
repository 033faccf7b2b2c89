"""A coarse map from the lungs of one scan to those of another: a shift, an affine map, then demons."""

import numpy as np
import SimpleITK as sitk
from scipy import fft

from custom_nets.errors import InputError

FINE_MM = 2
# The voxel's side in fine voxels, the iterations, and the field's smoothing in voxels.
DEMONS_LEVELS = ((6, 25, 1.2), (3, 20, 1.5), (2, 10, 2.0))
AFFINE_SHRINK, AFFINE_ITERATIONS = 5, 60
LEAST_OVERLAP = 0.35
SHORTEST_SIDE = 4
"""Voxels that ITK's filters need along each axis."""


def register(fixed: sitk.Image, moving: sitk.Image) -> sitk.Transform:
    """The map from the fixed image's world to the moving one's. Both are in HU, at `FINE_MM` along the LPS axes."""
    if min(*fixed.GetSize(), *moving.GetSize()) < (least := SHORTEST_SIDE * AFFINE_SHRINK):
        raise InputError(f"A scan shows under {least * FINE_MM} mm of the lungs, which is too little to register.")
    fixed, moving = (sitk.Clamp(one, lowerBound=-950, upperBound=100) for one in (fixed, moving))
    affine = _affine(*(sitk.BinShrink(one, [AFFINE_SHRINK] * 3) for one in (fixed, moving)))
    moved = sitk.Resample(moving, fixed, affine, defaultPixelValue=np.nan)
    # Where the moving scan ends, the fixed one's own voxels pull nowhere.
    voxels = sitk.GetArrayFromImage(moved)
    filled = sitk.GetImageFromArray(np.where(np.isnan(voxels), sitk.GetArrayViewFromImage(fixed), voxels))
    filled.CopyInformation(fixed)
    field: sitk.Image | None = None
    for shrink, iterations, smoothing in DEMONS_LEVELS:
        if min(fixed.GetSize()) < SHORTEST_SIDE * shrink:
            continue
        pair = [_detail(sitk.BinShrink(one, [shrink] * 3)) for one in (fixed, filled)]
        demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
        demons.SetNumberOfIterations(iterations)
        demons.SetStandardDeviations(smoothing)
        start = [sitk.Resample(field, pair[0], useNearestNeighborExtrapolator=True)] if field else []
        field = demons.Execute(*pair, *start)
    return sitk.CompositeTransform([affine, sitk.DisplacementFieldTransform(field)])


def masked_correlation(large: np.ndarray, small: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Pearson's r of `small` with each window of `large`, over the voxels that `weights` marks."""
    count = weights.sum()
    centred = weights * (small - small[weights].mean())
    # Not `scipy.signal.correlate`, whose import takes longer than all of a comparison's correlations.
    size = [fft.next_fast_len(side, real=True) for side in large.shape]
    values, squared, pattern, mask = (
        fft.rfftn(one.astype(np.float32), size) for one in (large, large**2, centred, weights)
    )
    windows = tuple(map(slice, np.subtract(large.shape, small.shape) + 1))  # the rest wrap round
    products, sums, squares = (
        fft.irfftn(one * other.conj(), size)[windows]
        for one, other in ((values, pattern), (values, mask), (squared, mask))
    )
    return products / np.sqrt(np.maximum(squares - sums**2 / count, count) * max((centred**2).sum(), count))


def _detail(image: sitk.Image) -> sitk.Image:
    """Without the slow changes of density that come with a breath."""
    return image - sitk.SmoothingRecursiveGaussian(image, 2.5 * image.GetSpacing()[0])


def _shift(fixed: sitk.Image, moving: sitk.Image) -> np.ndarray:
    """The best of all shifts, so that either scan may lie anywhere and hold only part of the lungs."""
    fewest = int(LEAST_OVERLAP * min(one.GetNumberOfPixels() for one in (fixed, moving)))
    images = [sitk.GetImageFromArray(sitk.GetArrayViewFromImage(one)) for one in (moving, fixed)]
    scores = sitk.GetArrayFromImage(sitk.FFTNormalizedCorrelation(images[0], images[1], fewest)).T
    index = np.unravel_index(scores.argmax(), scores.shape) - (np.array(fixed.GetSize()) - 1)
    return index * fixed.GetSpacing() + moving.GetOrigin() - fixed.GetOrigin()


def _affine(fixed: sitk.Image, moving: sitk.Image) -> sitk.Transform:
    transform = sitk.AffineTransform(3)
    transform.SetCenter(fixed.TransformContinuousIndexToPhysicalPoint(np.divide(fixed.GetSize(), 2).tolist()))
    transform.SetTranslation(_shift(fixed, moving).tolist())
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsCorrelation()
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(4, 0.1, AFFINE_ITERATIONS, gradientMagnitudeTolerance=1e-9)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetInitialTransform(transform, inPlace=True)
    method.Execute(fixed, moving)
    return transform
