"""PSNRs between two clouds. Each is taken in both directions, and the worse one counts."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from puncta.cloud import Cloud
from puncta.errors import SettingsError
from puncta.geometry.kd_tree import Tree, build_tree
from puncta.geometry.matching import Matches, group_means, match
from puncta.metrics.fields import colour_peak
from puncta.metrics.normals import estimate_normals
from puncta.metrics.points import Points
from puncta.workers import Workers

TO_YUV = np.array([[0.2126, 0.7152, 0.0722], [-0.1146, -0.3854, 0.5], [0.5, -0.4542, -0.0458]])
"""BT.709, to the four digits that MPEG uses."""
REFLECTANCE_PEAK = np.float64(65535)


@dataclass(frozen=True)
class Distortion:
    """PSNRs in dB: infinite where there is no error, and None where a cloud lacks the field."""

    peak: float
    d1: float
    """Point to point."""
    d2: float
    """Point to plane."""
    hausdorff: float
    """The farthest that a point of either cloud is from the other cloud, in their units."""
    y: float | None = None
    u: float | None = None
    v: float | None = None
    rgb: float | None = None
    reflectance: float | None = None

    @property
    def yuv(self) -> float | None:
        return yuv_psnr(self.y, self.u, self.v)


def yuv_psnr(y: float | None, u: float | None, v: float | None) -> float | None:
    return None if y is None or u is None or v is None else (6 * y + u + v) / 8


def compare(
    reference: Cloud, other: Cloud, peak: float | None = None, threads: int | None = None
) -> Distortion:
    """How far `other` is from `reference`. Points without a finite position are left out.

    `peak` defaults to 2^bits - 1 for whole-number positions, else the bounding box's longest side.
    """
    return Reference(reference, peak, threads).compare(other)


class _Direction(NamedTuple):
    source: Points
    target: Points
    matches: Matches

    def distances(self) -> np.ndarray:
        nearest = self.target.positions.take(self.matches.first, axis=0)
        offsets = self.source.positions - nearest
        return np.sqrt(np.einsum("pk,pk->p", offsets, offsets))

    def heights(self, target_normals: np.ndarray) -> np.ndarray:
        """Each source's root mean square distance from the planes of its nearest targets."""
        sources, targets, *_ = self.matches
        offsets = self.source.positions.take(sources, 0) - self.target.positions.take(targets, 0)
        squares = np.einsum("pk,pk->p", offsets, target_normals.take(targets, 0)) ** 2
        return np.sqrt(np.bincount(sources, squares) / np.bincount(sources))


class Reference:
    """An original, which keeps its search tree and normals from one comparison to the next."""

    def __init__(self, cloud: Cloud, peak: float | None = None, threads: int | None = None) -> None:
        if peak is not None and not 0 < peak < math.inf:
            raise SettingsError(f"the peak must be a positive number, not {peak}")
        self._points = Points(cloud, "reference")
        self._threads = threads
        self.peak = peak or _default_peak(self._points.positions)

    def compare(self, cloud: Cloud) -> Distortion:
        ours, theirs = self._points, Points(cloud, "other cloud")
        if np.array_equal(ours.positions, theirs.positions):
            to_itself = Matches(rows := np.arange(len(ours)), rows, rows, np.zeros(len(ours)))
            there, back = _Direction(ours, theirs, to_itself), _Direction(theirs, ours, to_itself)
            scores = {"d1": math.inf, "d2": math.inf, "hausdorff": 0.0}
        else:
            with Workers(self._threads) as workers:
                there, back = self._directions(theirs, workers)
                scores = self._geometry_scores(there, back, workers)
        if ours.colour is not None and theirs.colour is not None:
            scores |= _colour_scores(ours.colour, theirs.colour, there.matches, back.matches)
        if ours.reflectance is not None and theirs.reflectance is not None:
            first, second = (
                ours.reflectance / REFLECTANCE_PEAK,
                theirs.reflectance / REFLECTANCE_PEAK,
            )
            errors = (
                _difference(first, second[there.matches.first]),
                _difference(second, first[back.matches.first]),
            )
            scores["reflectance"] = _psnr(*errors)
        return Distortion(self.peak, **scores)

    @cached_property
    def _tree(self) -> Tree:
        return build_tree(self._points.positions)

    def _directions(self, theirs: Points, workers: Workers) -> tuple[_Direction, _Direction]:
        ours, searched = self._points, theirs.positions
        # MPEG reads positions as float32, which decides what ties. Follow it where that loses
        # nothing of the reference.
        with np.errstate(over="ignore"):
            rounded = searched.astype(np.float32)
            fits = np.array_equal(ours.positions.astype(np.float32), ours.positions)
        if fits and np.isfinite(rounded).all():
            searched = rounded
        their_tree = workers.submit(build_tree, searched)
        our_tree = workers.submit(lambda: self._tree)
        return (
            _Direction(ours, theirs, match(ours.positions, their_tree.result(), workers)),
            _Direction(theirs, ours, match(searched, our_tree.result(), workers)),
        )

    def _normals(self, workers: Workers) -> np.ndarray:
        points = self._points
        if points.normals is None:
            points.normals = estimate_normals(self._tree, points.positions, workers)
        elif not np.isfinite(points.normals).all():
            missing = ~np.isfinite(points.normals).all(axis=1)
            at = points.positions[missing]
            points.normals[missing] = estimate_normals(self._tree, at, workers)
        return points.normals

    def _geometry_scores(
        self, there: _Direction, back: _Direction, workers: Workers
    ) -> dict[str, float]:
        distances = workers.map(_Direction.distances, (there, back))
        normals = self._normals(workers)
        back_heights = workers.submit(back.heights, normals)
        their_normals = _carried_normals(normals, there.matches, back.matches)
        heights = there.heights(their_normals), back_heights.result()
        diagonal = math.sqrt(3) * self.peak
        return {
            "d1": _psnr(*(each / diagonal for each in distances)),
            "d2": _psnr(*(each / diagonal for each in heights)),
            "hausdorff": float(max(each.max() for each in distances)),
        }


def _default_peak(positions: np.ndarray) -> float:
    extent = float(max(map(np.ptp, positions.T)))
    if (positions != np.rint(positions)).any():
        return extent or 1.0
    return float(2 ** int(max(extent, positions.max(), 1)).bit_length() - 1)


def _psnr(there: np.ndarray, back: np.ndarray) -> float:
    """From errors as fractions of the peak."""
    worst = max(np.mean(there**2), np.mean(back**2))
    return -10 * math.log10(worst) if worst else math.inf


def _nearest_means(matches: Matches, target_values: np.ndarray) -> np.ndarray:
    return group_means(target_values, matches.targets, matches.sources, len(matches.first))


def _carried_normals(normals: np.ndarray, there: Matches, back: Matches) -> np.ndarray:
    """For each other point, the mean normal of the points that chose it, or else of its nearest."""
    count = len(back.first)
    received = group_means(normals, there.sources, there.targets, count)
    chosen = np.bincount(there.targets, minlength=count) > 0
    return np.where(chosen[:, None], received, _nearest_means(back, normals))


def _difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A NaN or an infinity is no error where it was kept, and a full-scale one where it was not."""
    with np.errstate(invalid="ignore"):
        difference = first.astype(np.float64) - second
    odd = ~np.isfinite(difference)
    ours, theirs = first[odd], second[odd]
    difference[odd] = ~((ours == theirs) | (np.isnan(ours) & np.isnan(theirs)))
    return difference


def _colour_scores(
    ours: np.ndarray, theirs: np.ndarray, there: Matches, back: Matches
) -> dict[str, float]:
    our_peak, their_peak = colour_peak(ours), colour_peak(theirs)
    if our_peak != their_peak and theirs.dtype == ours.dtype:
        # Coding may take a dark cloud across a threshold, but hardly changes its level.
        our_level, their_level = (
            np.abs(c[np.isfinite(c)], dtype=float).mean() for c in (ours, theirs)
        )
        if our_level / 16 < their_level < our_level * 16:
            their_peak = our_peak
    rgb_errors = (
        _difference(ours / np.float64(our_peak), _nearest_colours(there, theirs) / their_peak),
        _difference(theirs / np.float64(their_peak), _nearest_colours(back, ours) / our_peak),
    )
    scores = {
        name: _psnr(*(errors @ weights for errors in rgb_errors))
        for name, weights in zip("yuv", TO_YUV, strict=True)
    }
    return scores | {"rgb": _psnr(*rgb_errors)}


def _nearest_colours(matches: Matches, target_colours: np.ndarray) -> np.ndarray:
    means = _nearest_means(matches, target_colours)
    return means if target_colours.dtype.kind == "f" else np.floor(means + 0.5)
