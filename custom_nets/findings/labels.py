"""The one reader of labels: tables, Slicer markups, masks and reviewed results. docs/preparing.md gives the rules."""

from collections.abc import Collection, Sequence
from math import isnan
from pathlib import Path

from custom_nets.ct.image_files import image_id
from custom_nets.errors import InputError
from custom_nets.findings.ids import check_near_misses, check_overlap
from custom_nets.findings.label_markups import read_markups
from custom_nets.findings.label_masks import read_mask
from custom_nets.findings.label_sources import NO_FINDING, read_source
from custom_nets.findings.table import Findings, Nodule

WHAT_AN_ID_IS = "An id is a SeriesInstanceUID, or a file's name without its ending."


class Labels:
    """The labels of some scans. Markups and masks are read when a scan's are asked for, so they cost no memory.

    Args:
        paths: tables, files of markups or masks, folders of such files, or results folders.
        sized: every label must state its size. Otherwise one that does not gets a `diameter_mm` of NaN.
    """

    def __init__(
        self, paths: str | Path | Sequence[str | Path], seriesuids: Collection[str], sized: bool = True
    ) -> None:
        given = list(dict.fromkeys(map(Path, [paths] if isinstance(paths, str | Path) else paths)))
        self._sources, self._sized = [read_source(path, seriesuids, sized) for path in given], sized
        for path, source in zip(given, self._sources, strict=True):
            check_near_misses(str(path), source.labels.keys(), seriesuids)
        named = {seriesuid for source in self._sources for seriesuid in source.labels}
        check_overlap(str(given[0]), named, seriesuids, WHAT_AN_ID_IS)
        self.named = named & set(seriesuids)
        """The scans that have a row, a file or a result."""
        self.unmatched = sum(len(source.labels.get(one, ())) for source in self._sources for one in named - self.named)
        """How many rows and files name none of the scans."""

    def described(self, seriesuid: str) -> dict[str, Nodule]:
        """A scan's labels, by what a message would call each.

        `probability` is the soft label. `outline` is set for a mask, and `review` and `kind` for a reviewed finding.
        """
        nodules: dict[str, Nodule] = {}
        for label in (label for source in self._sources for label in source.labels.get(seriesuid, ())):
            nodules |= (read_mask if image_id(label) else read_markups)(label) if isinstance(label, Path) else [label]
        for name, nodule in nodules.items():
            if self._sized and isnan(nodule.diameter_mm):
                raise InputError(f'{name} is a point with no size. Put one in its label, as in "8 mm", or draw an ROI.')
        return nodules

    def findings(self, seriesuid: str) -> Findings:
        """A scan's nodules, less any that a review rejected."""
        return Findings(self.described(seriesuid).values()).not_rejected()

    def why_unfinished(self, seriesuid: str) -> str | None:
        """Why the scan could hold a nodule that has no label, or None if the labels claim to give them all."""
        if seriesuid not in self.named and any(source.is_review for source in self._sources):
            return "it is not among the reviewed scans"
        reasons = [source.unfinished[seriesuid] for source in self._sources if seriesuid in source.unfinished]
        looked_at = any(source.labels.get(seriesuid) for source in self._sources if not source.is_review)
        return next((reason for reason in reasons if not (reason == NO_FINDING and looked_at)), None)
