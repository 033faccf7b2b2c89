"""The phantoms that tests share."""

from functools import cache

import numpy as np
import pandas as pd
import SimpleITK as sitk

from custom_nets.ct.image_files import write_image
from custom_nets.datasets.phantom import chest_phantom
from custom_nets.findings.csv_tables import SPHERE

CENTRE = np.array([31.0, -47.0, -212.0])
NODULE = np.array([*(CENTRE + np.array([-46.3, 13.4, 17.7])), 8.0])


@cache
def _phantom():
    return chest_phantom([NODULE], scale=0.6, centre=CENTRE)


def phantom():
    """A small chest with one 8 mm nodule, off centre on every axis."""
    return sitk.Image(_phantom())


def with_voxels(image, voxels):
    changed = sitk.GetImageFromArray(voxels)
    changed.CopyInformation(image)
    return changed


def nodule_centre(volume, near=NODULE):
    """The centre of mass of the tissue round `near`, in world millimetres: a position that needs no network."""
    index = np.stack(np.indices(volume.hu.shape, sparse=False), -1) + volume.origin
    close = np.linalg.norm(index - near[:3], axis=-1) < near[3] / 2 + 1.5
    weights = np.clip(volume.hu[close] + 700, 0, None)
    return weights @ index[close] / weights.sum()


def crowded_phantom(seed):
    """A tiny chest with six nodules, and those nodules."""
    rng = np.random.default_rng(seed)
    places = [(x, y, z) for x in (-33, 33) for y, z in ((16, -12), (12, 12), (-8, 20))]
    nodules = np.column_stack([places + rng.uniform(-3, 3, (6, 3)), rng.uniform(6, 11, 6)])
    return chest_phantom(nodules, scale=0.45, spacing=(1, 1, 1.25), seed=seed), nodules


def write_labelled_folder(folder, names):
    """Phantoms at the relative paths `names`, and LUNA16's three tables. The last scan has no nodule."""
    rows = []
    for seed, name in enumerate(names):
        image, nodules = crowded_phantom(seed)
        if name == names[-1]:
            image, nodules = chest_phantom([], scale=0.45, spacing=(1, 1, 1.25), seed=seed), []
        write_image(image, folder / f"{name}.mha")
        rows += [(name.split("/")[-1], *nodule) for nodule in nodules]
    ids = [name.split("/")[-1] for name in names]
    columns = ["seriesuid", *SPHERE]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "annotations.csv", index=False)
    pd.DataFrame([(ids[0], -30, -20, -10, -1)], columns=columns).to_csv(folder / "excluded.csv", index=False)
    (folder / "seriesuids.csv").write_text("\n".join(ids) + "\n")
    return folder
