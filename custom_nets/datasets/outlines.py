"""The outlines that a prepared set keeps for the outline network.

An item's `outlines` has an entry for each nodule that came with one: its `mask`, a small file on the grid that it was
drawn on, its place among the item's boxes as `nodule`, and whatever `ratings.add_ratings` adds.
"""

from collections.abc import Iterable
from pathlib import Path

import SimpleITK as sitk

from custom_nets.ct.image_files import write_image
from custom_nets.datasets.datalist import Item
from custom_nets.files import safe_name


def cache_outlines(outlines: Iterable[sitk.Image | None], out: Path, seriesuid: str) -> Item:
    """Write one scan's masks of 0 and 1 into the prepared set `out`, and give what its item must hold of them."""
    entries: list[Item] = []
    for number, outline in enumerate(outlines):
        if outline is not None:
            entries.append({"nodule": number, "mask": f"outlines/{safe_name(seriesuid)}/{number}.mha"})
            write_image(sitk.ConstantPad(outline, (1, 1, 1), (1, 1, 1)), out / entries[-1]["mask"])
    return {"outlines": entries}
