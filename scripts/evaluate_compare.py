"""The figures of docs/compare.md: `nodules compare` on pairs that are simulated from the LIDC sample.

python -m scripts.evaluate_compare LIDC_DIR [--tuning] [--out ROWS.csv]
"""

import time
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from custom_nets import NoduleDetector, compare
from custom_nets.ct.alignment import Alignment
from custom_nets.ct.lungs import to_volume
from custom_nets.ct.scans import read_scan
from custom_nets.measuring.comparison import Comparison
from custom_nets.measuring.pairing import covers
from scripts.simulated_pairs import Visit, donors, inverse, make_pair

TUNING = [f"LIDC-IDRI-000{one}" for one in (1, 4, 6, 7)] + [
    "A042359",
    "Lung_Dx-A0126",
    "QIN-LSC-0049",
    "LIDC-IDRI-0002",
]
TEST = ["LIDC-IDRI-0005", "LIDC-IDRI-0008", "LIDC-IDRI-0010", "NLST-101287", "QIN-LUNG-01-0013", "MSB-01068"] * 2


def outcomes(prior: Visit, current: Visit, pasted: pd.DataFrame, comparison: Comparison) -> Iterator[dict[str, Any]]:
    """A row for each pasted nodule, and one for each change of the scan's own findings, which did not change."""
    visits, centres = (prior, current), pasted[["x", "y", "z"]].to_numpy()

    def covered(place: np.ndarray, diameter_mm: float) -> bool:
        return all(covers(one.image, inverse(one.to_real, place), 1.3 * diameter_mm + 2) for one in visits)

    rows: dict[int, list[dict[str, Any]]] = {index: [] for index in pasted.index}
    for change in comparison.changes:
        found = zip(visits, (change.prior, change.current), strict=True)
        places = np.array([visit.to_real.TransformPoint(one.centre.tolist()) for visit, one in found if one])
        size = change.latest.diameter_mm
        paired = len(places) == 2 and np.linalg.norm(places[0] - places[1]) < max(3, size / 2)
        row: dict[str, Any] = {"change": change.change, "paired": paired, "mispaired": len(places) == 2 and not paired}
        row |= {"measured_mm": size, "volume_change": change.volume_change, "reason": change.reason}
        beyond = np.linalg.norm(centres - places[-1], axis=1) - 0.63 * pasted.diameter_mm.to_numpy()
        if beyond.min() < 1:
            rows[int(beyond.argmin())].append(row)
        else:
            yield row | {"fate": "own", "diameter_mm": size, "covered": covered(places[-1], size)}
    for index, nodule in pasted.iterrows():
        # Where a nodule has several rows, the one that alarms stands for it.
        row = max(rows[index], key=lambda one: one["change"] in ("new", "grown"), default={"change": "undetected"})
        yield row | {
            "fate": nodule.fate,
            "diameter_mm": nodule.diameter_mm,
            "covered": covered(centres[index], nodule.diameter_mm),
        }


def report(rows: pd.DataFrame) -> None:
    def share(name: str, among: pd.DataFrame, condition: str) -> None:
        count = len(among.query(condition))
        print(f"{name:66}{count:4} of {len(among):<4} {count / max(len(among), 1):.1%}")

    seen = rows.query("covered and change != 'undetected'")
    own, alarmed = seen.query("fate == 'own'"), "change in ('grown', 'new')"
    share(
        "Pasted nodules that neither scan's search found",
        rows.query("covered and fate != 'own'"),
        "change == 'undetected'",
    )
    share("Paired rightly: pasted", seen.query("fate in ('unchanged', 'doubled', 'halved')"), "paired == True")
    share("Paired rightly: the scans' own findings", own, "paired == True")
    share("Paired rightly: those of MSB-01068", own.query("scan == 'MSB-01068'"), "paired == True")
    share("Paired with something else", seen, "mispaired == True")
    share("Unchanged, called grown or new: pasted", seen.query("fate == 'unchanged'"), alarmed)
    share("Unchanged, called grown or new: the scans' own findings", own, alarmed)
    share(
        "Doubled from 6 mm or more, called grown",
        seen.query("fate == 'doubled' and diameter_mm >= 6"),
        "change == 'grown'",
    )
    share(
        "Doubled from under 6 mm, called grown",
        seen.query("fate == 'doubled' and diameter_mm < 6"),
        "change == 'grown'",
    )
    for fate, change in (("halved", "shrunk"), ("new", "new"), ("gone", "gone")):
        share(f"{fate.capitalize()}, called {change}", seen.query("fate == @fate"), f"change == '{change}'")
    cut_off = rows.query("not covered and change != 'undetected' and fate not in ('new', 'gone')")
    share("At or past the end of one scan, called new or gone", cut_off, "change in ('new', 'gone')")
    print(pd.crosstab(seen.fate, seen.change))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("lidc", type=Path)
    parser.add_argument("--tuning", action="store_true", help="the pairs on which the limits were chosen")
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    names, first_seed = (TUNING, 0) if arguments.tuning else (TEST, 100)
    given, detector = (
        donors(arguments.lidc / ("train-cubes" if arguments.tuning else "val-cubes"), 100),
        NoduleDetector(),
    )
    detections = Stopwatch(detector)
    rows, others, last = [], [], None
    for seed, name in enumerate(names, first_seed):
        (scan,) = arguments.lidc.glob(f"*-scans/images/{name}.nii.gz")
        prior, current, pasted = make_pair(scan, given, seed, test=not arguments.tuning)
        start, detections.seconds = time.process_time(), 0
        comparison = compare(prior.image, current.image, days=365, detector=detector)
        seconds = time.process_time() - start - detections.seconds
        print(
            f"{name}: fit {comparison.fit:.2f}, {len(comparison.changes)} rows, {seconds:.1f} s of CPU besides",
            flush=True,
        )
        about = {"scan": name, "prior_mm": prior.image.GetSpacing()[2], "current_mm": current.image.GetSpacing()[2]}
        rows += [row | about for row in outcomes(prior, current, pasted, comparison)]
        volume = to_volume(read_scan(current.image))
        if last:
            others.append(Alignment(volume, last).fit())
        last = volume
    print("Fits of different patients:", np.round(sorted(others), 2))
    report(table := pd.DataFrame(rows))
    if arguments.out:
        table.to_csv(arguments.out, index=False)


class Stopwatch:
    """Adds up the CPU time of a detector's stages, by standing before and after them."""

    def __init__(self, detector: NoduleDetector) -> None:
        self.seconds = 0.0
        detector.reading = [self.start, *detector.reading, self.stop]
        detector.finding = [self.start, *detector.finding, self.stop]

    def start(self, data: dict) -> dict:
        self.seconds -= time.process_time()
        return data

    def stop(self, data: dict) -> dict:
        self.seconds += time.process_time()
        return data


if __name__ == "__main__":
    main()
