"""Lossy geometry for one tile: chooses its coder, and moves the fields onto the new points."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from puncta.attributes.transfer import blend
from puncta.cloud import AXES, Frame
from puncta.codec import moved
from puncta.codec.moved import Aspect, Part
from puncta.codec.positions import position_columns, position_numbers
from puncta.codec.records import joined, most_in_tile, names_of, narrow, take, with_fields
from puncta.errors import SettingsError
from puncta.geometry import rounding
from puncta.geometry.lossy import LARGEST_WHOLE, WIDEST, Bounds, Candidate, Points
from puncta.geometry.matching import Pairing
from puncta.geometry.scan import lossy as scan
from puncta.geometry.spacing import Spacing
from puncta.geometry.unifhid import lossy as unifhid
from puncta.nn.models import Models
from puncta.stream.chunk import Chunk, Coder
from puncta.stream.wire import damaged
from puncta.workers import Workers

LEARNED = {
    Coder.LOSSY_SCAN: Candidate(scan.encode, scan.decode),
    Coder.LOSSY_UNIFHID: Candidate(unifhid.encode, unifhid.decode),
}
"""In the order in which they are asked."""
ROUNDING = Candidate(rounding.encode, rounding.decode)

FEWEST_APART = 32  # points: a smaller cluster that lies far from the rest stays exact
MOST_LOOSE_POINTS = 300_000  # the point branch holds about 1.5 kB for each
FULLEST_SURFACE = 0.2  # the share of its box that it fills
ASPECTS = 1e-12, 1e12
WORST_MISS = 2  # a learned coder's error, in target errors
CLEAR_WIN = 1.5  # rounding's size, in a learned coder's
LOST = 8  # a point this many target errors from every decoded one
WORTH_RESCUE = 0.1  # the lost points' share of the squared error
ROOM_SHARE = 0.97  # of a tile's spare room, what its coders may fill. The rest is for lost points


class Aim(NamedTuple):
    """What a whole file's geometry is coded to."""

    error: float
    spacing: Spacing
    aspect: Aspect = moved.EVEN
    codec: str = "auto"
    effort: str = "default"


class Moved(NamedTuple):
    records: np.ndarray
    chunk: Chunk
    error: float


class Outcome(NamedTuple):
    """Some points, coded and measured. `records` have their positions alone."""

    parts: list[Part]
    records: np.ndarray
    pairing: Pairing


@np.errstate(all="ignore")
def positions_of(records: np.ndarray, aspect: Aspect) -> tuple[np.ndarray, np.ndarray]:
    """3 x n, and which of them can be coded with loss."""
    columns = position_columns(records)
    positions, usable = np.array(columns, np.float64), np.ones(len(records), np.bool_)
    for axis, column, factor in zip(positions, columns, aspect, strict=True):
        limit = moved.FARTHEST if column.dtype.kind == "f" else LARGEST_WHOLE
        limit = min(limit, moved.FARTHEST / factor)
        if not -limit < axis.min(initial=0) <= axis.max(initial=0) < limit:
            usable &= np.abs(axis) < limit
        if factor != 1:
            axis *= factor
    return positions, usable


def aspect_of(frame: Frame) -> Aspect:
    """Lengths are in stored steps of x, so that a grid of whole numbers stays one."""
    x, y, z = np.clip(np.array(frame.aspect) / frame.aspect[0], *ASPECTS).tolist()
    return x, y, z


def spacing_of(records: np.ndarray, aspect: Aspect) -> Spacing | None:
    positions, usable = positions_of(records, aspect)
    return Spacing.of(positions if usable.all() else positions[:, usable])


def clusters(positions: np.ndarray, rows: np.ndarray, widest: float) -> Iterator[np.ndarray]:
    """Cuts `rows` into sets no wider than `widest`, and drops the small ones that this leaves."""
    waiting = [rows] if len(rows) else []
    while waiting:
        own = waiting.pop()
        points = positions if len(own) == positions.shape[1] else positions.take(own, axis=1)
        low, high = points.min(axis=1), points.max(axis=1)
        if (high - low)[axis := int((high - low).argmax())] <= widest:
            yield own
        else:
            is_low = points[axis] - low[axis] < (high[axis] - low[axis]) / 2
            waiting += [side for side in (own[~is_low], own[is_low]) if len(side) >= FEWEST_APART]


def is_too_many(points: Points) -> bool:
    """For the point branch, which takes all but surfaces of voxels."""
    (low, high, step, *_), count = points.bounds, points.positions.shape[1]
    is_surface = points.is_solid and count < FULLEST_SURFACE * np.prod((high - low) / step + 1)
    return count > MOST_LOOSE_POINTS and not is_surface


def halves(positions: np.ndarray) -> list[np.ndarray]:
    along = positions[np.ptp(positions, axis=1).argmax()]
    middle = np.partition(along, len(along) // 2)[len(along) // 2]
    is_low = along < middle if middle > along.min() else along <= middle
    if is_low.all():  # they are copies of one point
        return [positions[:, :1]]
    return [positions.compress(side, axis=1) for side in (is_low, ~is_low)]


def move(records: np.ndarray, aim: Aim, is_lossy: bool, models: Models, workers: Workers) -> Moved:
    """`is_lossy` says whether the continuous fields will be coded with loss too."""
    positions, usable = positions_of(records, aim.aspect)
    room = max(most_in_tile(records.dtype) - len(records), 0)
    growth = 1 + ROOM_SHARE * room / max(len(records), 1)
    mover, is_far = Mover(records.dtype, aim, growth, models, workers), usable.copy()
    outcomes = []
    for rows in clusters(positions, np.flatnonzero(usable), WIDEST * aim.error):
        is_far[rows], is_all = False, len(rows) == len(records)
        outcomes += mover.best(positions if is_all else positions.take(rows, axis=1))
    if sum(len(each.records) - len(each.pairing.there.first) for each in outcomes) > room:
        plainly = aim._replace(codec=Coder.LOSSY_OCTREE.label)  # which never adds points
        return move(records, plainly, is_lossy, models, workers)
    far, unplaced = (take(records, np.flatnonzero(rows)) for rows in (is_far, ~usable))
    strays = position_columns(joined([far, unplaced], records.dtype))
    parts = [part for each in outcomes for part in each.parts]
    coder = max(parts, key=lambda part: len(part.payload)).coder if parts else Coder.LOSSY_OCTREE
    payload = moved.pack(parts, strays, aim.aspect)
    chunk = Chunk(coder, position_numbers(records.dtype), (), payload)
    if not outcomes:
        return Moved(joined([far, unplaced], records.dtype), chunk, 0.0)

    places = joined([*(each.records for each in outcomes), narrow(far, mover.dtype)], mover.dtype)
    pairing = outcomes[0].pairing
    if len(pairing.there.first) < np.count_nonzero(usable):
        decoded = positions_of(places, aim.aspect)[0]
        pairing = Pairing.of(positions[:, usable], decoded, workers)
    original = take(records, np.flatnonzero(usable)) if len(unplaced) else records
    result = take(original, pairing.back.first)
    blend(original, result, pairing, bytes_only=not is_lossy)
    for name in names_of(mover.dtype):
        result[name] = places[name]
    error = pairing.error and max(pairing.error, moved.SMALLEST)  # it is stored as a float32
    return Moved(joined([result, unplaced], records.dtype), chunk, error)


class Mover:
    """Codes one part at a time, as at most `growth` times as many points."""

    def __init__(
        self, dtype: np.dtype, aim: Aim, growth: float, models: Models, workers: Workers
    ) -> None:
        self.dtype = with_fields(dtype, AXES)
        self.aim, self.growth, self.models, self.workers = aim, growth, models, workers

    def points_of(self, positions: np.ndarray) -> Points:
        (distance, is_solid), kinds = self.aim.spacing, self.dtype.descr
        is_integer = self.aim.aspect == moved.EVEN and not any("f" in kind[1] for kind in kinds)
        bounds = Bounds.of(positions, stays_whole=is_integer or is_solid)
        most = int(self.growth * positions.shape[1])
        return Points(positions, bounds, distance, is_solid and bounds.step > 0, most)

    def best(self, positions: np.ndarray) -> list[Outcome]:
        points, aim = self.points_of(positions), self.aim
        for coder, candidate in LEARNED.items():
            if aim.codec not in ("auto", coder.label):
                continue
            if coder is Coder.LOSSY_UNIFHID and is_too_many(points):
                return [outcome for half in halves(positions) for outcome in self.best(half)]
            if coded := candidate.encode(points, aim.error, aim.effort, self.models, self.workers):
                outcome = self.rescued(points, self.measured(coder, points, *coded))
                if aim.codec == Coder.LOSSY_SCAN.label or self.beats_rounding(outcome, points):
                    return [outcome]
        if aim.codec == Coder.LOSSY_SCAN.label:
            raise SettingsError(f"the {aim.codec} coder does not suit these points")
        return [self.plain(points)]

    def plain(self, points: Points) -> Outcome:
        return self.measured(Coder.LOSSY_OCTREE, points, *self.rounded(points, self.aim.error))

    def rescued(self, points: Points, outcome: Outcome) -> Outcome:
        """A coder of surfaces drops lone points. Where that matters, they get a rounded part."""
        squares = outcome.pairing.there.squares
        is_lost = squares > (LOST * self.aim.error) ** 2
        if squares[is_lost].sum() <= WORTH_RESCUE * squares.sum():
            return outcome
        lost = self.plain(self.points_of(points.positions.compress(is_lost, axis=1)))
        records = joined([outcome.records, lost.records], self.dtype)
        return self.paired(points, outcome.parts + lost.parts, records)

    def rounded(self, points: Points, error: float) -> tuple[bytes, np.ndarray]:
        return rounding.encode(points, error, self.aim.effort, self.models, self.workers)

    def measured(
        self, coder: Coder, points: Points, payload: bytes, decoded: np.ndarray
    ) -> Outcome:
        records = np.empty(decoded.shape[1], self.dtype)
        moved.store(position_columns(records), decoded, points.bounds, self.aim.aspect)
        return self.paired(points, [Part(coder, points.bounds, payload, len(records))], records)

    def paired(self, points: Points, parts: list[Part], records: np.ndarray) -> Outcome:
        stored = positions_of(records, self.aim.aspect)[0]
        return Outcome(parts, records, Pairing.of(points.positions, stored, self.workers))

    def beats_rounding(self, outcome: Outcome, points: Points) -> bool:
        """At the error that the learned coder reached. A sample settles it for most clouds."""
        first, *rest = outcome.parts
        others = (part.pack(self.aim.aspect, has_more=True) for part in rest)
        error, size = outcome.pairing.error, len(first.payload) + sum(map(len, others))
        if error > WORST_MISS * self.aim.error:
            return False
        error = max(error, self.aim.error / WORST_MISS)
        least = min(cells.least_bytes(self.models) for cells in rounding.choices(points, error))
        if size < least or CLEAR_WIN * size < (rival := len(self.rounded(points, error)[0])):
            return True
        if size >= rival or not points.bounds.step:
            return size < rival
        plain = self.plain(points)  # on a regular shape, another grid may be finer and smaller too
        return size < len(plain.parts[0].payload) or outcome.pairing.error < plain.pairing.error


def decode_moved(
    chunks: Sequence[Chunk], records: np.ndarray, models: Models, workers: Workers
) -> bool:
    """Fill in the positions, if they are lossy. Says whether they are."""
    candidates = LEARNED | {Coder.LOSSY_OCTREE: ROUNDING}
    own = [chunk for chunk in chunks if chunk.coder in candidates]
    for chunk in own:
        if not chunk.fields or chunk.fields != position_numbers(records.dtype):
            raise damaged("lossy positions name fields that are not the positions")
        columns = position_columns(records)
        moved.unpack(chunk.payload, candidates, columns, models, workers)
    return bool(own)
