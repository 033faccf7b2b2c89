"""Writes format_1_models.zip. Run it as a script, with a checkout of f0c39b1 as the working folder and on the path."""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import SimpleITK as sitk
from ignite.engine import Events

from custom_nets.workflows.bundles import load_config
from tests.support.phantoms import crowded_phantom
from tests.support.running import SHRUNK, nodules, trainer_of

TINY = {
    "msa": {"network_def#layout#widths": [8, 8], "network_def#decoder_widths": [8], "sampling#crops_per_scan": 600},
    "fpr": {"network_def#layout#widths": [8, 8], "sampling#crops_per_scan": 400},
}

with TemporaryDirectory() as scratch:
    work, out = Path(scratch), Path(scratch, "out")
    (work / "in").mkdir()
    image, truth = crowded_phantom(0)
    sitk.WriteImage(image[12:60, 30:84, 26:70] // 64 * 64, work / "in/right_lung.mha")
    table = pd.DataFrame(truth[:3], columns=["coordX", "coordY", "coordZ", "diameter_mm"])
    table.assign(seriesuid="right_lung").to_csv(work / "nodules.csv", index=False)
    sitk.WriteImage(image < -400, work / "mask.mha")
    lungs = ["--lungs", work / "mask.mha"]
    assert not nodules("prepare", work / "in", "--annotations", work / "nodules.csv", "--out", out / "dataset", *lungs)
    for name, tiny in TINY.items():
        trainer = trainer_of(name, out / "dataset", out / f"{name}_run", epochs=3, **SHRUNK[name] | tiny)
        trainer.add_event_handler(Events.EPOCH_COMPLETED(once=2), trainer.terminate)
        trainer.run()
        next((out / f"{name}_run").glob("events.*")).unlink()
    assert not nodules("export", out / "msa_run", "--out", out / "msa_detection", "--threshold", 0.3)
    assert not nodules("export", out / "fpr_run", "--out", out / "fpr_classification")
    assert not nodules("export", out / "msa_run", out / "fpr_run", "--out", out / "two_stage_detection")
    marks = {}
    for name in ("msa_detection", "two_stage_detection"):
        pipeline = load_config(out / name, "inference.json", fast=False).get_parsed_content("pipeline")
        marks[name] = pipeline.find(pipeline.read(crowded_phantom(1)[0]))["candidates"].tolist()
    (out / "marks.json").write_text(json.dumps(marks))
    shutil.make_archive(str(Path(__file__).with_name("format_1_models")), "zip", out)
