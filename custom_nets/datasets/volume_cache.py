"""A prepared set's volumes. Each is stamped with what it was made from, so that a repeated `prepare` resumes."""

from contextlib import suppress
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

import numpy as np

from custom_nets.ct.frames import Volume, grid_affine
from custom_nets.ct.image_files import stored_files
from custom_nets.ct.lungs import NAMED_CHOICES, mask_file, to_volume
from custom_nets.ct.scans import ScanSource
from custom_nets.datasets.datalist import Item
from custom_nets.files import atomic, read_json, remove_partials, safe_name, write_json


class VolumeCache:
    """The scans at 1 mm in the folder `out`, with the regions that `lungs` gives them."""

    def __init__(self, out: Path, lungs: str | Path) -> None:
        self.out, self.lungs, self._version = out, lungs, version("nodule-zoo")
        for folder in ("image", "lungs", "stamps"):
            remove_partials(out / folder)

    def get(self, source: ScanSource) -> tuple[Item, Volume]:
        """What the scan's item must hold of its volume, and that volume."""
        name, made_from = safe_name(source.seriesuid), self._made_from(source)
        stamp = self.out / "stamps" / f"{name}.json"
        with suppress(OSError, ValueError, EOFError):  # what is absent or cut short is made again
            stored = read_json(stamp)
            if stored.pop("made_from") == made_from and not source.problem:
                hu, searched = (stored[key] and np.load(self.out / stored[key], "r") for key in ("image", "lungs"))
                return stored, Volume(hu, searched, grid_affine(stored["origin"]))
        stamp.unlink(missing_ok=True)
        volume = to_volume(source.read(), self.lungs)
        entry: Item = {"origin": volume.origin.tolist(), "lungs": None}
        for key, voxels in (("image", volume.hu), ("lungs", volume.searched)):
            if voxels is not None:
                entry[key] = f"{key}/{name}.npy"
                with atomic(self.out / entry[key]) as partial:
                    np.save(partial, voxels)
        write_json(stamp, entry | {"made_from": made_from})
        return entry, volume

    def _made_from(self, source: ScanSource) -> str:
        """A digest, since a path could name the patient."""
        files = source.files
        if self.lungs not in NAMED_CHOICES:
            files += stored_files(mask_file(Path(self.lungs), source.seriesuid))
        states = [(file.absolute(), status.st_size, status.st_mtime_ns) for file in files for status in [file.stat()]]
        return sha256(ascii((self._version, str(self.lungs), states)).encode()).hexdigest()
