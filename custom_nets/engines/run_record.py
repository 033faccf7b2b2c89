"""What a run remembers of itself, so that it can be resumed and exported."""

import inspect
import logging
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path
from typing import Any

from custom_nets.files import read_json

logger = logging.getLogger(__name__)

RUN_FILE = "run.json"
FORMAT_VERSION = 1
TRAINED_ON = Path("docs", "trained_on.txt")


def describe(value: Any) -> Any:
    """The config that builds `value` again. Components keep each argument of theirs under its own name."""
    if isinstance(value, dict):
        return {key: describe(element) for key, element in value.items()}
    if isinstance(value, list | tuple):
        return [describe(element) for element in value]
    if value is None or isinstance(value, str | int | float):
        return value
    kind = type(value)
    arguments = {name: getattr(value, name) for name in inspect.signature(kind).parameters if hasattr(value, name)}
    return {"_target_": f"{kind.__module__}.{kind.__qualname__}", **describe(arguments)}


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
