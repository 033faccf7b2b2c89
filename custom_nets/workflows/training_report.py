"""RUN/report.html: a run's curves, and its starting weights against its result."""

import base64
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from ignite.engine import Engine, Events

from custom_nets.engines.distributed import is_first
from custom_nets.engines.run_folder import read_run
from custom_nets.files import read_json
from custom_nets.reports.page import write_page
from custom_nets.reports.plots import plot_epochs, plot_froc
from custom_nets.scoring.summary import SIZE_CLASSES, size_classes
from custom_nets.workflows.bundles import INFERENCE


class TrainingReport:
    """Writes the page when training ends. List it after `Checkpoints`, whose run.json it reads."""

    def __init__(self, output_dir: str) -> None:
        self.folder = Path(str(output_dir))

    def attach(self, trainer: Engine) -> None:
        if is_first():
            trainer.add_event_handler(Events.COMPLETED, self.write)

    def write(self) -> None:
        run = read_run(self.folder)
        threshold = read_json(self.folder / INFERENCE).get("displayable_configs", {}).get("threshold", 0.5)
        by_epoch = {one["epoch"]: one for key in ("start", "best", "latest") if (one := run.get(key))}
        weights = {f"Epoch {epoch}" if epoch else "Start": one for epoch, one in sorted(by_epoch.items())}
        scores = {name: one["score"] for name, one in weights.items() if one.get("score")}
        write_page(
            self.folder / "report.html",
            "training.html",
            name=self.folder.name,
            run=run,
            weights=weights,
            scores=scores,
            threshold=threshold,
            counts={name: _counts(score, threshold) for name, score in scores.items()},
            curves=_picture(
                partial(plot_epochs, run["history"], run["metric"], run.get("start", {}).get(run["metric"]))
            ),
            froc=_picture(partial(plot_froc, scores)) if scores else None,
        )


def _counts(score: dict[str, Any], threshold: float) -> dict[str, str]:
    """What reaches the threshold. A CPM alone would hide that all scores have sunk."""
    sizes, found = size_classes(np.array(score["nodule_mm"])), np.array(score["nodule_probability"]) >= threshold
    counts = {f"Found, {size}": f"{found[sizes == size].sum()} of {(sizes == size).sum()}" for size in SIZE_CLASSES}
    return counts | {"False marks": str((np.array(score["false_probability"]) >= threshold).sum())}


def _picture(plot: Callable[[Path], None]) -> str:
    with TemporaryDirectory() as folder:
        plot(path := Path(folder, "plot.png"))
        return "data:image/png;base64," + base64.b64encode(path.read_bytes()).decode()
