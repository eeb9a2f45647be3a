"""The radiologists' marks, and their grouping into nodules."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from morf_jax.datasets.options import MAX_READERS

_SHRINK = 0.9
_LEAST_REACH = 0.1


class Contour(NamedTuple):
    """A closed line of `(row, column)` pixels on the slice at `z` mm, around a nodule or a hole in it."""

    pixels: np.ndarray
    z: float
    inclusion: bool
    image_uid: str = ""


class Mark(NamedTuple):
    """One reader's outline of one nodule, and their malignancy score from 1 to 5."""

    score: int
    contours: tuple[Contour, ...]


def slices_of(mark: Mark, slice_z: np.ndarray) -> np.ndarray:
    """The nearest slice to each of its contours."""
    return np.abs(slice_z - np.array([[contour.z] for contour in mark.contours])).argmin(1)


def _voxels(mark: Mark, slice_z: np.ndarray) -> np.ndarray:
    """The `(slice, row, column)` of every point on the mark's contours."""
    slices, pixels = slices_of(mark, slice_z), [contour.pixels for contour in mark.contours]
    return np.column_stack([np.repeat(slices, [len(line) for line in pixels]), np.concatenate(pixels)])


@dataclass(frozen=True)
class Nodule:
    """The marks of one nodule. `centre` is the mean of their centres, as `(slice, row, column)`."""

    marks: tuple[Mark, ...]
    centre: np.ndarray
    pixel_mm: tuple[float, float]

    @property
    def scores(self) -> list[int]:
        return [mark.score for mark in self.marks]

    @cached_property
    def diameter_mm(self) -> float:
        """The longest line within one slice of a mark, averaged over the marks."""
        return float(np.mean([_longest_line(mark, self.pixel_mm) for mark in self.marks]))

    @property
    def objection(self) -> str | None:
        """Why this cannot be a sample, if so."""
        if len(self.marks) > MAX_READERS:
            return f"{len(self.marks)} marks from {MAX_READERS} readers: two nodules run together"
        return None if self.diameter_mm else "its outlines are single points"


def _longest_line(mark: Mark, pixel_mm: tuple[float, float]) -> float:
    """A contour whose box has a shorter diagonal than another's side cannot hold it."""
    pixels = [contour.pixels for contour in mark.contours]
    points, starts = np.concatenate(pixels) * pixel_mm, np.cumsum([0, *map(len, pixels)])
    sides = np.maximum.reduceat(points, starts[:-1]) - np.minimum.reduceat(points, starts[:-1])
    lines = (points[starts[i] : starts[i + 1]] for i in np.flatnonzero(np.hypot(*sides.T) >= sides.max()))
    return max(cdist(line, line).max() for line in lines)


def group_marks(
    marks: Sequence[Mark], slice_z: np.ndarray, thickness_mm: float, pixel_mm: tuple[float, float]
) -> list[Nodule]:
    """One scan's nodules, from its first slice to its last, by the rule that pylidc made customary.

    Marks belong together if their contours come within `thickness_mm` voxels of each other (the rule does
    mix its units). That reach shrinks for as long as some group has more marks than there were readers.
    """
    if not marks:
        return []
    voxels = [_voxels(mark, slice_z) for mark in marks]
    reach = thickness_mm
    distances = _distances(voxels, reach)
    while True:
        groups = np.linalg.matrix_power(distances <= reach, len(marks)).argmax(1)  # each one's first mark
        reach *= _SHRINK
        if np.bincount(groups).max() <= MAX_READERS or reach < _LEAST_REACH:
            break
    centres = np.array([points.mean(0) for points in voxels])
    members = [np.flatnonzero(groups == group).tolist() for group in np.unique(groups)]
    nodules = [Nodule(tuple(marks[i] for i in rows), centres[rows].mean(0), pixel_mm) for rows in members]
    return sorted(nodules, key=lambda nodule: nodule.centre[0])


def _distances(voxels: Sequence[np.ndarray], reach: float) -> np.ndarray:
    """The least distance between each pair of marks; infinite where it is plainly beyond `reach`."""
    low, high = (np.array([extreme(points.T.copy(), 1) for points in voxels]) for extreme in (np.min, np.max))
    apart = (low[:, None] - high > reach).any(-1)
    distances = np.where(np.eye(len(voxels)), 0, np.inf)
    whole = f"V{3 * voxels[0].itemsize}"  # a point's three numbers as one value
    places = [set(np.frombuffer(points.tobytes(), whole).tolist()) for points in voxels]
    for i, j in combinations(range(len(voxels)), 2):
        if not places[i].isdisjoint(places[j]):  # as most marks of one nodule do, and far quicker to tell
            distances[i, j] = 0
        elif not (apart[i, j] or apart[j, i]):
            distances[i, j] = KDTree(voxels[i]).query(voxels[j], distance_upper_bound=reach + 1)[0].min()
    return np.minimum(distances, distances.T)
