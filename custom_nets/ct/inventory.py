"""What each file under the given paths is: an image, DICOM, something that might be a scan, or none of those."""

import os
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from custom_nets.ct.dicom_headers import Header, read_header
from custom_nets.ct.image_files import image_id, stored_files
from custom_nets.ct.input_files import InputFile, Unopened, files_under, real
from custom_nets.errors import InputError

GIVE_A_CT = "Give a chest CT: a DICOM series' folder or zip, or a NIfTI, MetaImage or NRRD file."
ARCHIVES = (".zip", ".7z", ".rar", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".iso", ".dcm.gz")
OTHER_VOLUMES = (".raw", ".zraw", ".img", ".img.gz", ".mnc", ".mgz", ".mgh", ".gipl")


@dataclass
class Inventory:
    """Each file stands in it once, however many paths lead to it.

    Attributes:
        damaged: by folder, a DICOM file that cannot be read. It could be a slice of any series there.
        unopened: whatever else might be or hold a scan.
    """

    images: list[Path] = field(default_factory=list)
    headers: list[Header] = field(default_factory=list)
    damaged: dict[Path, Unopened] = field(default_factory=dict)
    unopened: list[Unopened] = field(default_factory=list)

    def add(self, file: InputFile | Unopened) -> bool:
        """Whether it has anything to do with a scan."""
        name = file.path.name.lower()
        if isinstance(file, Unopened):
            self.unopened.append(file)
        elif file.member is not None and (image_id(file.path) or name.endswith(ARCHIVES)):
            problem = f"{file.on_disk} holds image files or archives, and only DICOM is read in a zip. Unpack it first."
            self.unopened.append(Unopened(file.on_disk, problem))
        elif name == "outlines.nii.gz" and file.path.with_name("result.json").is_file():
            return False  # our own results may lie among the scans
        elif image_id(file.path):
            self.images.append(file.path)
        elif name.endswith(ARCHIVES):
            self.unopened.append(Unopened(file.path, f"{file.path} is an archive, and no zip. Unpack it first."))
        else:
            return self._add_by_content(file)
        return True

    def _add_by_content(self, file: InputFile) -> bool:
        try:
            header = read_header(file)
        except InputError as error:
            self.damaged[file.path.parent] = Unopened(file.folder, str(error))
            return True
        if header:
            self.headers.append(header)
        elif file.path.name.lower().endswith(OTHER_VOLUMES):
            problem = f"{file.path} has lost its header file, or is of a format that is not read. {GIVE_A_CT}"
            self.unopened.append(Unopened(file.path, problem))
        else:
            return False
        return True


def take_inventory(paths: Iterable[Path]) -> Inventory:
    """A path under which there is nothing of the kind counts as unopened."""
    inventory, counted = Inventory(), dict[Hashable, bool]()
    for path in paths:
        holds_something = False
        for file in files_under(path):
            key = file if isinstance(file, Unopened) else (real(file.path.parent), file.path.name, file.member)
            if key not in counted:
                counted[key] = inventory.add(file)
            holds_something |= counted[key]
        if not holds_something:
            problem = f"holds no scan. {GIVE_A_CT}" if os.path.lexists(path) else "does not exist."
            inventory.unopened.append(Unopened(path, f"{path} {problem}"))
    data_files = {real(file) for image in inventory.images for file in stored_files(image)[1:]}
    inventory.unopened = [one for one in dict.fromkeys(inventory.unopened) if real(one.path) not in data_files]
    return inventory
