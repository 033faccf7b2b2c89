"""Have an ensemble label the sample's unlabelled scans: python -m scripts.teach SAMPLE WORK TEACHER...

It writes two data sets: WORK/taught-scans with those model-made labels, and WORK/taught-pasted-scans with real nodules
pasted in as well. WORK is that of scripts.prepare_sample, and each TEACHER a detector's bundle.
"""

import shutil
from pathlib import Path

import fire
import numpy as np
import pandas as pd
from scipy.special import expit, logit

from custom_nets import NoduleDetector
from custom_nets.ct.spheres import contains
from custom_nets.findings.csv_tables import SPHERE
from custom_nets.findings.table import Findings
from scripts.prepare_sample import prepare_group, write_pasted_scans

TAUGHT = ["A042359", "Lung_Dx-A0126", "MSB-01068", *(f"QIN-LSC-{number:04}" for number in (3, 9, 28, 49, 55, 88))]
"""The other three are kept for validation."""
NODULE_ABOVE, CLEAN_BELOW = 0.75, 0.2
"""What the ensemble puts between the two is taught as neither."""
UNMARKED = 0.02
SAME_MARK_MARGIN_MM = 2


def consensus(opinions: list[Findings]) -> Findings:
    """Each place that a teacher marks, once, with the mean of all the teachers' logits there."""
    marks = Findings(sum(opinions, ())).best_first()
    marks = marks.where(~np.tril(contains(marks.spheres, marks.centres, SAME_MARK_MARGIN_MM), -1).any(1))
    votes = [
        (contains(marks.spheres, own.centres, SAME_MARK_MARGIN_MM).T * own.column("probability")).max(1, initial=0)
        for own in opinions
    ]
    return marks.with_fields(probability=expit(logit(np.clip(votes, UNMARKED, 1 - UNMARKED)).mean(0)))


def labels_of(scan: Path, teachers: list[NoduleDetector]) -> tuple[Findings, Findings]:
    """The scan's nodules, and the findings that are neither right nor wrong: masses, and marks that are in doubt."""
    results = [teacher.examine(scan) for teacher in teachers]
    marks = consensus([result.candidates for result in results])
    masses = results[0].findings.where(results[0].findings.column("kind") == "mass")
    probability, in_mass = marks.column("probability"), contains(masses.spheres, marks.centres).any(1)
    is_nodule = (probability > NODULE_ABOVE) & ~in_mass
    return marks.where(is_nodule), Findings(masses + marks.where((probability > CLEAN_BELOW) & ~is_nodule))


def _table(findings: Findings, name: str) -> pd.DataFrame:
    return pd.DataFrame(findings.spheres, columns=SPHERE).assign(seriesuid=name)


def main(sample: str, work: str, *bundles: str) -> None:
    folder, teachers = Path(work, "made/taught-scans"), [NoduleDetector(bundle) for bundle in bundles]
    (folder / "images").mkdir(parents=True)
    nodule_tables, excluded_tables = [], []
    for name in TAUGHT:
        scan = shutil.copy(Path(sample, "unlabelled-scans/images", f"{name}.nii.gz"), folder / "images")
        nodules, excluded = labels_of(Path(scan), teachers)
        print(f"{name}: {len(nodules)} nodules, and {len(excluded)} findings in doubt")
        nodule_tables.append(_table(nodules, name).assign(soft_label=nodules.column("probability")))
        excluded_tables.append(_table(excluded, name))
    pd.concat(nodule_tables).to_csv(folder / "annotations.csv", index=False)
    pd.concat(excluded_tables).to_csv(folder / "annotations_excluded.csv", index=False)
    prepare_group(folder, Path(work), lungs="auto")
    write_pasted_scans(folder, Path(sample), Path(work), pasted := Path(work, "made/taught-pasted-scans"))
    prepare_group(pasted, Path(work), lungs="auto")


if __name__ == "__main__":
    fire.Fire(main)
