"""What a result keeps of its scan, so that it can find its objects' points when it is asked."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from ..utils.boxes import BoxSet
from ..utils.transforms import transformed
from .instances import assign_points
from .scans import Cloud, Scan
from .scans.surface import fill_faces


@dataclass(frozen=True)
class Segmenter:
    """It remembers the boxes that a selection leaves out, so that their points stay theirs."""

    scan: Scan
    scale: float
    path: Path | None  # of the scan, unless it was an array
    boxes: np.ndarray  # (A, 7) all that were found
    rows: np.ndarray  # (M,) those of them that are selected
    # The last answer, by the boxes that it was for. All selections of one result share it.
    _known: dict[bytes, np.ndarray] = field(default_factory=dict)

    @property
    def cloud(self) -> Cloud:
        """The points as their source holds them."""
        return self.scan.original or Cloud(self.scan.xyz, self.scan.colors)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, rows=self.rows[rows])

    def instances(self, boxes: np.ndarray) -> np.ndarray:
        """(N,) rows of the selected boxes, which may have been corrected, or -1."""
        rows, everything = np.arange(len(boxes)), boxes
        if len(boxes) == len(self.rows):
            rows, everything = self.rows, self.boxes.copy()
            everything[rows] = boxes
        if (owners := self._known.get(key := everything.tobytes())) is None:
            owners = self._owners(everything)
            self._known.clear()
            self._known[key] = owners
        numbers = np.full(len(everything) + 1, -1, np.int32)  # the last is for no object
        numbers[rows] = np.arange(len(rows))
        return numbers[owners]

    def _owners(self, boxes: np.ndarray) -> np.ndarray:
        cloud = self.cloud
        xyz, surface = cloud.xyz, fill_faces(cloud)
        if surface is not cloud:  # the vertices alone would not show which surfaces they are on
            xyz = np.concatenate([xyz, surface.xyz])
        if self.scan.original is not None and self.scan.transform is not None:
            with np.errstate(invalid="ignore", over="ignore"):
                xyz = transformed(xyz, self.scan.transform)
        owners = assign_points(xyz, boxes, self.scale)[: len(cloud.xyz)]
        if cloud.pixels is None:
            return owners
        of_pixels = np.full(cloud.pixels.size, -1, np.int32)
        of_pixels[cloud.pixels.ravel()] = owners
        return of_pixels


def with_points(found: BoxSet, scan: Scan, scale: float = 1.0, path: Path | None = None) -> BoxSet:
    """The same boxes, which are in the scan's upright frame, now with `instances`."""
    segmenter = Segmenter(scan, scale, path, found.boxes.copy(), np.arange(len(found)))
    return replace(found, segmenter=segmenter)


def detached(scan: Scan, source: np.ndarray) -> Scan:
    """With copies of whatever it shares with the caller's array, which the caller may reuse."""
    cloud = scan.original
    if cloud is None or not np.may_share_memory(cloud.xyz, source):
        return scan
    copy = cloud.xyz.copy(order="K")
    xyz = copy if scan.xyz is cloud.xyz else scan.xyz
    return replace(scan, xyz=xyz, original=replace(cloud, xyz=copy))
