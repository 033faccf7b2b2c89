"""Where the bundles and overlays that ship with the package are."""

from pathlib import Path

BUNDLE_NAMES = {
    "two_stage": "two_stage_nodule_detection",
    "msa": "msa_nodule_detection",
    "cann": "cann_nodule_detection",
    "fpr": "fpr_nodule_classification",
    "lung_field": "lung_field_segmentation",
    "outline": "nodule_segmentation",
}
DETECTORS = ("two_stage", "msa", "cann")


def shipped_root() -> Path:
    """The folder that holds bundles/ and configs/: the package in a wheel, and its parent in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package if (package / "bundles").is_dir() else package.parent


def shipped_bundle(name: str) -> Path:
    """By short or full name."""
    return shipped_root() / "bundles" / BUNDLE_NAMES.get(name, name)
