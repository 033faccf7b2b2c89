"""The arguments of each command. Their names are those of the functions in `commands.py`."""

import json
from argparse import ArgumentParser, ArgumentTypeError
from importlib.metadata import version
from pathlib import Path
from typing import Any

MODEL = {"default": "two_stage", "help": "two_stage (default), msa, cann, or a bundle's folder"}
LUNGS = {
    "default": "auto",
    "help": "auto (default), threshold for the papers' mask, none to search everything, or a mask file or folder",
}
IDENTIFY = {"action": "store_true", "help": "put patient id, date and series description in tables and pages"}
LABELS = "a table, Slicer markups, masks, or a reviewed results folder"
SCAN = "a DICOM folder or zip, or a NIfTI, MetaImage or NRRD file"


def probability(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise ArgumentTypeError(f"{text} is not in 0..1")
    return float(text)


def rate(text: str) -> float:
    if not 0 <= float(text) < 1e6:
        raise ArgumentTypeError(f"{text} is not a number from 0 up")
    return float(text)


def count(text: str) -> int:
    if int(text) < 1:
        raise ArgumentTypeError(f"{text} is below 1")
    return int(text)


def port(text: str) -> int:
    if not 0 <= int(text) <= 65535:
        raise ArgumentTypeError(f"{text} is not in 0..65535")
    return int(text)


def setting(text: str) -> tuple[str, Any]:
    key, value = text.split("=", 1)
    return key, json.loads(value)


def make_parser() -> ArgumentParser:
    parser = ArgumentParser("nodules", description="Find lung nodules in chest CT. For research; not a medical device.")
    parser.add_argument("--version", action="version", version=version("nodule-zoo"))
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, out: str | None = None) -> Any:
        subparser = subparsers.add_parser(name, help=purpose, description=purpose)
        if out:
            subparser.add_argument("--out", type=Path, required=True, metavar=out)
        return subparser.add_argument

    add = command("demo", "find the nodules of a generated chest")
    add("--out", type=Path, default=Path("nodules-demo"), metavar="DIR")

    add = command("detect", "find nodules, and write tables and reports", "DIR")
    add("scans", nargs="+", type=Path, metavar="SCAN", help=f"{SCAN}, or a folder of those")
    add("--model", **MODEL)
    add("--threshold", type=probability, metavar="P", help="least probability of a nodule (default: the model's own)")
    add("--lungs", **LUNGS)
    add("--min-mm", type=float, metavar="MM", help="leave out nodules of a smaller mean diameter")
    add("--identify", **IDENTIFY)

    add = command("compare", "follow each nodule from one scan to the next", "DIR")
    add("prior", type=Path, metavar="PRIOR", help=f"the earlier scan: {SCAN}")
    add("current", type=Path, metavar="CURRENT", help="the later scan")
    add("--days", type=count, metavar="N", help="between the scans (default: from DICOM's dates)")
    for scan in ("prior", "current"):
        add(f"--{scan}-results", type=Path, metavar="DIR", help=f"take the {scan} scan's findings and review from here")
    add("--same-patient", action="store_true", help="go on although the patient ids differ")
    add("--model", **MODEL)
    add("--threshold", type=probability, metavar="P", help="least probability of a nodule (default: the model's own)")

    add = command("review", "keep, reject and annotate the findings of a results folder in a browser")
    add("folder", type=Path, metavar="DIR")
    add("--port", type=port, default=0, help="on 127.0.0.1 (default: any free one)")
    add("--no-browser", dest="browser", action="store_false", help="only print the address")

    add = command("measure", "outline and rate given places, and write what detect writes", "DIR")
    add("scans", nargs="+", type=Path, metavar="SCAN", help=f"{SCAN}, or a folder of those")
    add("--marks", required=True, action="append", metavar="MARKS", help=LABELS)
    add("--model", default="nodule_segmentation", help="the folder of another outline bundle")
    add("--identify", **IDENTIFY)

    add = command("lungs", "write the region that detect searches", "MASK.nii.gz")
    add("scan", type=Path, metavar="SCAN", help=SCAN)
    add("--lungs", default="auto", choices=["auto", "threshold"], help="auto (default), or the papers' threshold mask")

    add = command("prepare", "make a data set for training", "DATASET_DIR")
    add("images_dir", type=Path, metavar="IMAGES_DIR")
    add("--annotations", required=True, action="append", metavar="LABELS", help=f"{LABELS}; may be repeated")
    add("--excluded", metavar="CSV", help="findings that are neither positive nor negative")
    add("--candidates", metavar="CSV", help="places for the classifier to learn from")
    add("--lungs", **LUNGS)
    add("--ratings", metavar="CSV", help="readers' ratings of the nodules in masks, for the outline network")
    add("--groups", metavar="CSV", help="seriesuid, patient and optionally fold")
    add("--workers", type=count, metavar="N", help="scans to prepare at once (default: one for each core)")

    add = command("export", "make a bundle of a training run; an --out that ends in .zip is zipped", "BUNDLE_DIR")
    add("run_dir", metavar="RUN_DIR", help="a training's output_dir, or a bundle")
    add("classifier_run_dir", nargs="?", metavar="CLASSIFIER_RUN_DIR", help="makes a two-stage bundle")
    add("--threshold", type=probability, metavar="P", help="the bundle's default threshold")
    add("--false-positives", type=rate, metavar="N", help="set the threshold that gives this many a scan")
    add("--dataset", dest="dataset_dir", nargs="+", metavar="DIR", help="on these sets (default: the run's validation)")

    add = command("score", "score predictions by LUNA16's rules", "DIR")
    add("predictions", nargs="+", metavar="PREDICTIONS.csv")
    add("--annotations", required=True, metavar="CSV")
    add("--excluded", metavar="CSV", help="excluded findings, or none")
    add("--seriesuids", required=True, metavar="CSV", help="the scans that count")
    add("--by", metavar="COLUMN", help="also give CPM by this column of the annotations")
    add("--images", metavar="DIR", help="the scans, for a gallery of hits, false positives and misses")
    add("--model", help="the model that made the predictions, to check that it never trained on these scans")
    add("--resamples", type=count, default=1000, help="for the bootstrap (default: 1000)")
    add("--seed", type=int, default=0)
    add("--allow-unmatched", action="store_true", help="leave out predictions whose ids match nothing")
    add("--allow-unmarked", action="store_true", help="go on although many listed scans have no mark")

    add = command("crossval", "cross-validate a model over a data set's folds", "DIR")
    add("dataset_dirs", nargs="+", type=Path, metavar="DATASET_DIR")
    add("--model", default="msa", choices=["msa", "cann", "two_stage"])
    add("--detector", choices=["msa", "cann"], help="the first stage of two_stage (default: msa)")
    add("--folds", nargs="+", type=int, metavar="N", help="run only these test folds")
    for prefix, whose in (("", "detector"), ("classifier-", "classifier")):
        add(
            f"--{prefix}overlay",
            action="append",
            default=[],
            type=Path,
            metavar="JSON",
            help=f"for the {whose}; may be repeated",
        )
        add(
            f"--{prefix}set",
            action="append",
            default=[],
            type=setting,
            metavar="KEY=JSON",
            help=f"an entry of the {whose}'s train.json",
        )

    add = command("explain", "show by Grad-CAM what a detector looks at", "DIR")
    add("scan", type=Path, metavar="SCAN", help=SCAN)
    add("--model", **MODEL)
    add("--finding", type=count, default=1, metavar="N", help="its number in the report (default: 1)")
    add("--layer", dest="layers", action="append", metavar="NAME", help="such as encoder.stages.1; may be repeated")
    add("--lungs", **LUNGS)

    add = command("copy", "copy the shipped bundles and overlays, to train with or to serve", "DIR")
    return parser
