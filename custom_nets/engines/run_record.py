"""Which scans a model was trained on."""

import logging
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

from custom_nets.engines.run_folder import RUN_FILE
from custom_nets.files import read_json

logger = logging.getLogger(__name__)

TRAINED_ON = Path("docs", "trained_on.txt")


def series_digest(seriesuid: str) -> str:
    """An id as a bundle lists it. Ids can hold patients' names, and a bundle is made to be shared."""
    return "sha256:" + sha256(seriesuid.encode(errors="replace")).hexdigest()[:24]


def read_trained_on(bundle: Path) -> set[str]:
    """The lines of a bundle's list of training series: digests, or plain ids of public data."""
    path = bundle / TRAINED_ON
    return set(path.read_text(encoding="utf-8").split()) if path.is_file() else set()


def seen_in_training(seriesuids: Iterable[str], trained_on: set[str]) -> list[str]:
    return [seriesuid for seriesuid in seriesuids if {seriesuid, series_digest(seriesuid)} & trained_on]


def warn_if_seen(seen: list[str]) -> None:
    if seen:
        logger.warning(
            "The model was trained on %d of these scans, such as %s. Do not score it on them.", len(seen), seen[0]
        )


def trained_on_of(weights: str | Path) -> set[str]:
    """What a weights file has seen, from the run or the bundle that holds it."""
    folder = Path(weights).parent
    return (
        set(read_json(folder / RUN_FILE)["trained_on"])
        if (folder / RUN_FILE).is_file()
        else read_trained_on(folder.parent)
    )
