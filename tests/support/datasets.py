"""Small training data for every bundle, made of phantoms."""

import SimpleITK as sitk

from custom_nets.ct.image_files import write_image
from custom_nets.ct.scans import read_scan
from custom_nets.datasets.phantom import chest_phantom
from custom_nets.datasets.prepare import prepare
from custom_nets.workflows.lung_field import shipped_stage
from scripts.sphere_phantom import sphere_phantom
from tests.support.phantoms import write_labelled_folder

SPHERE = (5, -3, 2, 10)


def write_chests(folder):
    """A phantom, and the lung field's own label map of it."""
    write_image(image := chest_phantom([], scale=0.6, spacing=(2, 2, 2)), folder / "images/a.nii.gz")
    write_image(shipped_stage()({"scan": read_scan(image)})["lung_field"].label_map(image), folder / "masks/a.nii.gz")
    return folder


def write_outlined_spheres(folder):
    for seed, name in enumerate("abc"):
        write_image(image := sphere_phantom([SPHERE], seed=seed), folder / f"images/{name}.mha")
        write_image(sitk.DICOMOrient(image > -400, "RAI"), folder / f"masks/{name}.nii.gz")
    return folder


def dataset_for(name, folder):
    """What the shipped bundle of that short name takes as its `dataset_dir`."""
    if name == "lung_field":
        return write_chests(folder)
    if name == "outline":
        assert not prepare(write_outlined_spheres(folder) / "images", folder / "masks", folder / "set", lungs="none")
    else:
        assert not prepare(write_labelled_folder(folder, ["a", "b", "c"]), folder / "annotations.csv", folder / "set")
    return folder / "set"
