"""The table of findings that stages add to, and that every output reads. Positions are LPS world millimetres."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any
from uuid import NAMESPACE_OID, uuid5

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    import SimpleITK as sitk

Segment = tuple[tuple[float, float, float], tuple[float, float, float]]


@dataclass(frozen=True)
class Nodule:
    """One finding. A field is None until a stage fills it in. docs/measuring.md defines the measures.

    Attributes:
        x, y, z: its centre.
        diameter_mm: of a sphere of its volume.
        finding: its number, from 1 in each scan.
        kind: nodule, or mass for a mass or airless lung.
        side: the patient's left or right.
        slice: DICOM's image number, or else the place along the file's axial axis, counted from 1.
        density: solid, part-solid or non-solid.
        solid_mm: the mean diameter of a part-solid nodule's solid core.
        suspicion: the rating from 1 to 5 that readers would be expected to give. It is not a risk of cancer.
        review: kept or rejected, once a reader has decided.
        note: the reader's own text.
        core_mm: that core whatever the density, in case a reader calls the nodule part-solid.
        tracking_uid: set where it is known to be a finding of an earlier scan. See `tracked_as`.
        axes: the ends of the long and of the short axis.
        outline: a mask of 0 and 1 on a small grid of its own. It is not stored with the other fields.
        extra: fields that a user's own stage adds.
    """

    x: float
    y: float
    z: float
    diameter_mm: float
    probability: float
    finding: int | None = None
    kind: str = "nodule"
    side: str | None = None
    slice: int | None = None
    volume_mm3: float | None = None
    long_mm: float | None = None
    short_mm: float | None = None
    mean_mm: float | None = None
    mean_hu: float | None = None
    density: str | None = None
    solid_mm: float | None = None
    calcified: bool | None = None
    spiculated: bool | None = None
    suspicion: float | None = None
    lung_rads: str | None = None
    review: str | None = None
    note: str | None = None
    core_mm: float | None = field(default=None, repr=False)
    tracking_uid: str | None = field(default=None, repr=False)
    axes: tuple[Segment, Segment] | None = field(default=None, repr=False)
    outline: "sitk.Image | None" = field(default=None, repr=False, compare=False)
    extra: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @property
    def centre(self) -> np.ndarray:
        return np.array([self.x, self.y, self.z])

    @property
    def name(self) -> str:
        return f"{self.kind.capitalize()} {self.finding}"

    def tracked_as(self, seriesuid: str) -> str:
        """Its DICOM tracking UID: an earlier scan's, or else one that is the same whenever it is asked for."""
        return self.tracking_uid or f"2.25.{uuid5(NAMESPACE_OID, ascii((seriesuid, self.x, self.y, self.z))).int}"

    def with_fields(self, **values: Any) -> "Nodule":
        """A copy with these values. A name that is not a field goes into `extra`."""
        plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in values.items()}
        plain["extra"] = {**self.extra, **{name: plain.pop(name) for name in values if name not in _FIELDS}}
        return replace(self, **plain)


_FIELDS = [one.name for one in fields(Nodule)]
COLUMNS = [name for name in _FIELDS if name not in ("core_mm", "tracking_uid", "axes", "outline", "extra")]
"""The fields that a table shows, in its order."""


class Findings(tuple[Nodule, ...]):
    """A scan's findings. It is immutable: each method returns a new table."""

    @classmethod
    def at(cls, centres: ArrayLike, diameter_mm: ArrayLike, probability: ArrayLike) -> "Findings":
        """From (N, 3) centres, and a diameter and a probability for each or for all."""
        points = np.reshape(centres, (-1, 3))
        columns = np.column_stack([points, *(np.broadcast_to(one, len(points)) for one in (diameter_mm, probability))])
        return cls(Nodule(*row) for row in columns.astype(float).tolist())

    @classmethod
    def of_spheres(cls, spheres: np.ndarray, probability: ArrayLike = 0) -> "Findings":
        """The inverse of `spheres`."""
        return cls.at(spheres[:, :3], spheres[:, 3], probability)

    @classmethod
    def from_rows(cls, rows: Iterable[Mapping[str, Any]]) -> "Findings":
        """The inverse of `rows`."""
        return cls(
            Nodule(**{**row, "axes": row.get("axes") and tuple(tuple(map(tuple, ends)) for ends in row["axes"])})
            for row in rows
        )

    def rows(self) -> list[dict[str, Any]]:
        """What JSON can hold of each finding, without the fields that are empty."""
        return [
            {name: value for name, value in vars(one).items() if name != "outline" and value not in (None, {})}
            for one in self
        ]

    @property
    def centres(self) -> np.ndarray:
        """(N, 3)."""
        return np.reshape([(one.x, one.y, one.z) for one in self], (-1, 3))

    @property
    def spheres(self) -> np.ndarray:
        """(N, 4) centres and diameters, for the geometry of `ct.spheres`."""
        return np.column_stack([self.centres, self.column("diameter_mm")])

    def column(self, name: str) -> np.ndarray:
        """(N,) the values of one field."""
        return np.array([getattr(one, name) if name in _FIELDS else one.extra.get(name) for one in self])

    def with_fields(self, **columns: Iterable[Any]) -> "Findings":
        """A copy in which each named field takes these values, one for each finding."""
        return Findings(
            one.with_fields(**dict(zip(columns, values, strict=True)))
            for one, *values in zip(self, *columns.values(), strict=True)
        )

    def where(self, chosen: Any) -> "Findings":
        """Those whose entry among the N `chosen` is true."""
        return Findings(one for one, keep in zip(self, chosen, strict=True) if keep)

    def not_rejected(self) -> "Findings":
        return self.where(one.review != "rejected" for one in self)

    def best_first(self, count: int | None = None) -> "Findings":
        """By falling probability, and at most `count`."""
        return Findings(sorted(self, key=lambda one: -one.probability)[:count])
