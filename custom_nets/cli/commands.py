"""What each command calls and prints. Each imports only what it needs, since torch takes seconds.

A command that goes on past a bad scan returns the reasons, by seriesuid.
"""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from custom_nets.cli.light_import import import_monai_lightly
from custom_nets.cli.printing import print_comparison, print_crossval, print_results, print_scores
from custom_nets.errors import InputError
from custom_nets.workflows.shipped import shipped_root

if TYPE_CHECKING:
    from custom_nets.workflows.api import NoduleDetector


def demo(out: Path) -> dict[str, str]:
    from custom_nets.ct.image_files import write_image
    from custom_nets.datasets.phantom import DEMO_NODULES, chest_phantom

    write_image(chest_phantom(), out / "phantom.mha")
    print("The phantom's nodules:", "; ".join(f"{d:g} mm at {x:g}, {y:g}, {z:g}" for x, y, z, d in DEMO_NODULES))
    return detect([out / "phantom.mha"], out)


def detect(scans: list[Path], out: Path, identify: bool = False, **options: Any) -> dict[str, str]:
    from custom_nets.ct.read_ahead import ReadAhead

    with ThreadPoolExecutor(1) as loader:
        loading = loader.submit(_detector, **options)
        found = ReadAhead(scans)
        detector = loading.result()
    from custom_nets.engines.distributed import is_first  # only now, since it imports torch

    result = detector.detect_found(found, out, identify)
    if not is_first():
        return {}
    print_results(result.results, result.failures, out)
    return result.failures


def _detector(**options: Any) -> "NoduleDetector":
    import_monai_lightly()
    from custom_nets.workflows.api import NoduleDetector

    return NoduleDetector(**options)


def measure(scans: list[Path], marks: list[str], out: Path, model: str, identify: bool) -> dict[str, str]:
    import_monai_lightly()
    from custom_nets.workflows.measure import NoduleMeasurer

    result = NoduleMeasurer(model).measure_all(scans, marks, out, identify)
    print_results(result.results, result.failures, out, searched=False)
    return result.failures


def compare(out: Path, model: str, threshold: float | None, **arguments: Any) -> None:
    detector = _detector(model=model, threshold=threshold)
    from custom_nets.workflows.compare import compare

    print_comparison(compare(out=out, detector=detector, **arguments))
    print("Report:", out / "report.html")


def review(folder: Path, port: int, browser: bool) -> None:
    from custom_nets.workflows.review_server import serve

    serve(folder, port, browser, lambda address: print(f"Review at {address}\nPress Ctrl+C to end.", flush=True))


def lungs(scan: Path, out: Path, lungs: str) -> None:
    from custom_nets.ct.image_files import write_image
    from custom_nets.ct.lungs import search_region
    from custom_nets.ct.scans import read_scan

    if out.resolve() == scan.resolve():
        raise InputError(f"The mask would overwrite the scan {scan}. Choose another name.")
    loaded = read_scan(scan)
    write_image(search_region(loaded, lungs).on_image(loaded.image), out)
    print("Mask:", out)


def prepare(out: Path, **arguments: Any) -> dict[str, str]:
    from custom_nets.datasets import datalist
    from custom_nets.datasets.prepare import prepare

    failures = prepare(out=out, **arguments)
    if (out / datalist.DATALIST).exists():
        items = datalist.read_items(out)
        nodules, folds = sum(len(item["box"]) for item in items), {item["fold"] for item in items}
        print(f"{out}: {len(items)} scans with {nodules} nodules, in {len(folds)} folds")
    return failures


def export(out: Path, **arguments: Any) -> None:
    from custom_nets.workflows.export import export

    export(out=out, **arguments)
    print("Bundle:", out)


def score(out: Path, **arguments: Any) -> None:
    from custom_nets.workflows.score import score

    print_scores(score(out=out, **arguments))
    print("Figures and plots:", out)


def crossval(
    out: Path, model: str, detector: str | None, dataset_dirs: list[Path], folds: list[int] | None, **recipes: Any
) -> None:
    from custom_nets.workflows.crossval import CrossValidation, Recipe

    if model != "two_stage" and (detector or recipes["classifier_overlay"] or recipes["classifier_set"]):
        raise InputError("`--detector` and the classifier's options need `--model two_stage`.")
    first = Recipe((detector or "msa") if model == "two_stage" else model, recipes["overlay"], dict(recipes["set"]))
    second = Recipe("fpr", recipes["classifier_overlay"], dict(recipes["classifier_set"]))
    print_crossval(CrossValidation(dataset_dirs, out, first, second if model == "two_stage" else None).run(folds))
    print("Figures and plots:", out)


def explain(**arguments: Any) -> None:
    from custom_nets.workflows.explain import explain

    print(*explain(**arguments), sep="\n")


def copy(out: Path) -> None:
    for name in ("bundles", "configs"):
        if (out / name).exists():
            raise InputError(f"{out / name} already exists. Choose another folder.")
    for name in ("bundles", "configs"):
        shutil.copytree(shipped_root() / name, out / name, ignore=shutil.ignore_patterns("runs", "results"))
        print(out / name)
