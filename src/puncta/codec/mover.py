"""Chooses the lossy coder for a set of points, and measures what it makes of them."""

from typing import Any, NamedTuple

import numpy as np

from puncta.cloud import AXES
from puncta.codec import moved
from puncta.codec.moved import Aspect, Margins, Part, is_unmoved, positions_of
from puncta.codec.positions import position_columns
from puncta.codec.records import joined, with_fields
from puncta.errors import SettingsError
from puncta.geometry import rounding
from puncta.geometry.lossy import Bounds, Candidate, Points
from puncta.geometry.margins import Plane, cropped, widened
from puncta.geometry.matching import Pairing
from puncta.geometry.pacing import Pace
from puncta.geometry.scan import lossy as scan
from puncta.geometry.spacing import Spacing
from puncta.geometry.unifhid import lossy as unifhid
from puncta.nn.models import Models
from puncta.stream.chunk import Coder
from puncta.values.reference import Reference
from puncta.workers import Workers

LEARNED = {
    Coder.LOSSY_SCAN: Candidate(scan.encode, scan.decode),
    Coder.LOSSY_UNIFHID: Candidate(unifhid.encode, unifhid.decode),
}
"""In the order in which they are asked."""

MOST_LOOSE_POINTS = 300_000  # the point branch holds about 1.5 kB for each
FULLEST_SURFACE = 0.2  # the share of its box that it fills
WORST_MISS = 2  # a learned coder's error, in target errors
CLEAR_WIN = 1.5  # rounding's size, in a learned coder's
PREDICTED_SHARE = 0.4  # of its size: what rounding seldom gets under with the frame before
FEW_BYTES = 2000  # under this, it is luck how well a grid suits a shape
STILL = 1.02  # the error at which the frame before is kept, in its key frame's
LOST = 8  # a point this many target errors from every decoded one
WORTH_RESCUE = 0.1  # the lost points' share of the squared error


class Aim(NamedTuple):
    """What a whole file's geometry is coded to."""

    error: float
    spacing: Spacing
    aspect: Aspect = moved.EVEN
    codec: str = "auto"
    effort: str = "default"
    cuts: tuple[Plane, ...] = ()
    """The planes between its tiles."""


class Outcome(NamedTuple):
    """Some points, coded and measured. `records` have their positions alone."""

    parts: list[Part]
    records: np.ndarray
    pairing: Pairing


def is_too_many(points: Points) -> bool:
    """For the point branch, which takes all but surfaces of voxels."""
    (low, high, step, *_), count = points.bounds, points.positions.shape[1]
    is_surface = points.is_solid and count < FULLEST_SURFACE * np.prod((high - low) / step + 1)
    return count > MOST_LOOSE_POINTS and not is_surface


def halves(positions: np.ndarray) -> tuple[Plane, list[np.ndarray]]:
    along = positions[axis := int(np.ptp(positions, axis=1).argmax())]
    middle = np.partition(along, len(along) // 2)[len(along) // 2]
    is_low = along < middle if middle > along.min() else along <= middle
    if is_low.all():  # they are copies of one point
        return (axis, middle), [positions[:, :1]]
    return (axis, middle), [positions.compress(side, axis=1) for side in (is_low, ~is_low)]


class Mover:
    """Codes one part at a time, as at most `growth` times as many points."""

    def __init__(
        self,
        dtype: np.dtype,
        aim: Aim,
        growth: float,
        models: Models,
        workers: Workers,
        reference: Reference | None,
    ) -> None:
        self.dtype, self.reference = with_fields(dtype, AXES), reference
        self.aim, self.growth, self.models, self.workers = aim, growth, models, workers

    def points_of(self, positions: np.ndarray) -> Points:
        (distance, is_solid), kinds = self.aim.spacing, self.dtype.descr
        is_integer = self.aim.aspect == moved.EVEN and not any("f" in kind[1] for kind in kinds)
        bounds = Bounds.of(positions, stays_whole=is_integer or is_solid)
        bounds = moved.predicted(bounds, self.reference, self.aim.aspect)
        most = int(self.growth * positions.shape[1])
        return Points(positions, bounds, distance, is_solid and bounds.step > 0, most)

    def best(self, positions: np.ndarray, cuts: tuple[Plane, ...]) -> list[Outcome]:
        points, aim = self.points_of(positions), self.aim
        if repeat := self.repeated(points):
            return [repeat]
        for coder in LEARNED:
            if aim.codec not in ("auto", coder.label):
                continue
            if coder is Coder.LOSSY_UNIFHID and is_too_many(points):
                cut, sides = halves(positions)
                return [outcome for side in sides for outcome in self.best(side, (*cuts, cut))]
            given = widened(points, cuts, aim.error) if coder is Coder.LOSSY_UNIFHID else points
            outcome = self.learned(coder, points, given)
            is_forced = aim.codec == Coder.LOSSY_SCAN.label
            if outcome and (is_forced or self.beats_rounding(outcome, points)):
                return [self.paced(outcome)]
        if aim.codec == Coder.LOSSY_SCAN.label:
            raise SettingsError(f"the {aim.codec} coder does not suit these points")
        return [self.paced(self.plain(points))]

    def repeated(self, points: Points) -> Outcome | None:
        """The frame before as it is, if that is good enough. Moving it would tear it in time."""
        if points.bounds.previous is None or not (self.reference and is_unmoved(self.reference)):
            return None
        if not 0 < (kept := points.bounds.previous_within()).shape[1] <= points.most:
            return None
        coder = next((c for c in LEARNED if c.label == self.aim.codec), Coder.LOSSY_OCTREE)
        outcome = self.measured(coder, points.leaving({}), b"", kept)
        (pace := Pace.before(points.bounds)).leave(outcome.parts[0].bounds)
        is_near = outcome.pairing.error <= STILL * pace.overshoot * self.aim.error
        return outcome if is_near else None

    def paced(self, outcome: Outcome) -> Outcome:
        bounds = outcome.parts[0].bounds
        pace, is_key = Pace.before(bounds), bounds.previous is None
        if is_key or outcome.parts[0].coder is Coder.LOSSY_UNIFHID:
            pace = pace.after(outcome.pairing.error / self.aim.error, is_key)
        pace.leave(bounds)
        return outcome

    def learned(self, coder: Coder, points: Points, given: Points) -> Outcome | None:
        """The coder is `given` the points with any margins."""
        aim, margins = self.aim, None
        has_margins, learnt = given is not points, dict[str, Any]()
        points, given = points.leaving(learnt), given.leaving(learnt)
        coded = LEARNED[coder].encode(given, aim.error, aim.effort, self.models, self.workers)
        if not coded:
            return None
        payload, decoded = coded
        if has_margins:
            margins = Margins(given.bounds, decoded.shape[1])
            decoded = cropped(decoded, given.bounds, points.bounds)
        if not decoded.size:
            return None
        return self.rescued(points, self.measured(coder, points, payload, decoded, margins))

    def plain(self, points: Points) -> Outcome:
        aim, points = self.aim, points.leaving({})
        coded = rounding.encode(points, aim.error, aim.effort, self.models, self.workers)
        return self.measured(Coder.LOSSY_OCTREE, points, *coded)

    def rescued(self, points: Points, outcome: Outcome) -> Outcome:
        """A coder of surfaces drops lone points. Where that matters, they get a rounded part."""
        squares = outcome.pairing.there.squares
        is_lost = squares > (LOST * self.aim.error) ** 2
        if squares[is_lost].sum() <= WORTH_RESCUE * squares.sum():
            return outcome
        lost = self.plain(self.points_of(points.positions.compress(is_lost, axis=1)))
        records = joined([outcome.records, lost.records], self.dtype)
        return self.paired(points, outcome.parts + lost.parts, records)

    def measured(
        self,
        coder: Coder,
        points: Points,
        payload: bytes,
        decoded: np.ndarray,
        margins: Margins | None = None,
    ) -> Outcome:
        records = np.empty(decoded.shape[1], self.dtype)
        moved.store(position_columns(records), decoded, points.bounds, self.aim.aspect)
        part = Part(coder, points.bounds, payload, len(records), margins)
        return self.paired(points, [part], records)

    def paired(self, points: Points, parts: list[Part], records: np.ndarray) -> Outcome:
        stored = positions_of(records, self.aim.aspect)[0]
        return Outcome(parts, records, Pairing.of(points.positions, stored, self.workers))

    def size_of(self, grids: list[rounding.Cells], bounds: Bounds) -> int:
        return len(rounding.smallest(grids, bounds, self.models, self.workers)[0])

    def beats_rounding(self, outcome: Outcome, points: Points) -> bool:
        """At the error that the learned coder reached. A sample settles it for most clouds."""
        first, *rest = outcome.parts
        others = (part.pack(self.aim.aspect, has_more=True) for part in rest)
        error, size = outcome.pairing.error, len(first.payload) + sum(map(len, others))
        if error > WORST_MISS * self.aim.error:
            return False
        grids = rounding.choices(points, max(error, self.aim.error / WORST_MISS))
        least, bounds = min(cells.least_bytes(self.models) for cells in grids), points.bounds
        if bounds.previous is not None:
            least = PREDICTED_SHARE * (least or self.size_of(grids, bounds._replace(previous=None)))
        if size < least:
            return True
        rival = self.size_of(grids, bounds)
        if CLEAR_WIN * size < rival:
            return True
        if size >= rival or rival > FEW_BYTES:
            return size < rival
        plain = self.plain(points)  # whose grid may be finer and yet smaller
        return size < len(plain.parts[0].payload) or outcome.pairing.error < plain.pairing.error
