"""All that is known of one scan's result, which each format is written from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ...scenes.scans import Scan
from ...scenes.storeys import Storeys, find_storeys
from ...utils.boxes import BoxSet
from ..inference import TileEvidence


@dataclass(frozen=True, kw_only=True)
class ScanResult:
    """Points, boxes and heights are all in the scan's upright frame: metres, with z up."""

    title: str
    stem: str  # what the scan's label file must be named after
    scan: Scan
    found: BoxSet  # the boxes above the threshold, best first
    faint: BoxSet | None = None  # those under it, best first, for the page's slider
    threshold: float = 0.0
    truth: BoxSet | None = None
    labelled_classes: Sequence[str] | None = None  # if the truth is complete for only these
    evidence: Sequence[TileEvidence] = ()
    scale: float = 1.0  # how many times larger than furniture the objects are
    source: str | None = None  # kept in the box file, to tell whose results these are
    only_classes: tuple[str, ...] | None = None  # if the boxes of all others are left out

    @cached_property
    def storeys(self) -> Storeys:
        return find_storeys(self.scan.xyz, self.scale)
