"""All the pictures of a scan's page. The page itself is their one store, and views.json holds what is drawn on them."""

import re
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from custom_nets.ct.frames import AIR_HU
from custom_nets.files import atomic, read_json, write_json
from custom_nets.findings.result import Data
from custom_nets.reports.close_views import close_views
from custom_nets.reports.drawing import JPEG_URL, from_jpeg_url, window_table
from custom_nets.reports.upright import Upright
from custom_nets.reports.whole_views import Chest

Pictures = dict[str, Any]
"""`overviews`; for each of the `findings` its `context` and its `stacks`; and whether they are already `windowed`."""

PAGE, VIEWS, THUMBNAIL = "report.html", "views.json", "thumbnail.jpg"
THUMBNAIL_PIXELS = 96


def draw_pictures(data: Data) -> Pictures:
    scan, findings = data["scan"], data["findings"]
    hu = Upright.of(scan.image, AIR_HU)
    chest = Chest(hu, data.get("searched"), findings)
    views = [{"context": chest.slice_through(one), "stacks": close_views(scan, hu, one)} for one in findings]
    return {"windowed": False, "overviews": chest.overviews(), "findings": views}


def write_views(folder: Path, pictures: Pictures) -> None:
    bare = deepcopy(pictures)
    for picture in _in_page_order(bare):
        picture["url"] = ""
    write_json(folder / VIEWS, bare)


def read_pictures(folder: Path) -> Pictures | None:
    """None if the page or views.json has been removed or cut short."""
    try:
        pictures = read_json(folder / VIEWS)
        urls = re.findall(f'<image href="({JPEG_URL}[^"]*)"', (folder / PAGE).read_text("utf-8"))
        for picture, url in zip(_in_page_order(pictures), urls, strict=True):
            picture["url"] = url
    except (FileNotFoundError, ValueError):
        return None
    return pictures


def write_thumbnail(folder: Path, pictures: Pictures, index: int | None) -> None:
    """The middle axial plane of the finding at `index`, or without one the chest from the front."""
    if index is None:
        picture = from_jpeg_url(pictures["overviews"][0]["url"])
    else:
        axial = pictures["findings"][index]["stacks"][0]
        stack = from_jpeg_url(axial["url"])
        picture = stack.crop((0, stack.width * axial["steps"], stack.width, stack.width * (axial["steps"] + 1)))
        if not pictures["windowed"]:
            picture = Image.fromarray((255 * window_table("lung")).astype(np.uint8)[np.asarray(picture)])
    picture.thumbnail((THUMBNAIL_PIXELS, THUMBNAIL_PIXELS))
    with atomic(folder / THUMBNAIL) as partial:
        picture.save(partial, quality=85)


def _in_page_order(pictures: Pictures) -> Iterator[dict[str, Any]]:
    yield from pictures["overviews"]
    for finding in pictures["findings"]:
        yield from (finding["context"], *finding["stacks"])
