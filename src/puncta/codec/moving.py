"""Lossy geometry for one tile: cuts it into parts, and moves the fields onto the new points."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from puncta.attributes.transfer import blend
from puncta.cloud import AXES, Frame
from puncta.codec import moved
from puncta.codec.moved import Aspect, positions_of
from puncta.codec.mover import LEARNED, Aim, Mover
from puncta.codec.positions import position_columns, position_numbers
from puncta.codec.records import joined, most_in_tile, names_of, narrow, take
from puncta.geometry import rounding
from puncta.geometry.lossy import WIDEST, Candidate
from puncta.geometry.matching import Pairing
from puncta.geometry.spacing import Spacing
from puncta.nn.models import Models
from puncta.stream.chunk import Chunk, Coder
from puncta.stream.wire import damaged
from puncta.values.reference import Reference
from puncta.workers import Workers

ROUNDING = Candidate(rounding.encode, rounding.decode)

FEWEST_APART = 32  # points: a smaller cluster that lies far from the rest stays exact
ASPECTS = 1e-12, 1e12
ROOM_SHARE = 0.97  # of a tile's spare room, what its coders may fill. The rest is for lost points


class Moved(NamedTuple):
    records: np.ndarray
    chunk: Chunk
    error: float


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


def move(
    records: np.ndarray,
    aim: Aim,
    is_lossy: bool,
    models: Models,
    workers: Workers,
    reference: Reference | None = None,
) -> Moved:
    """`is_lossy` says whether the continuous fields will be coded with loss too."""
    positions, usable = positions_of(records, aim.aspect)
    room = max(most_in_tile(records.dtype) - len(records), 0)
    # More points lie nearer the original's, but each would pay in full for its exact fields.
    may_grow = is_lossy or len(names_of(records.dtype)) == len(AXES)
    growth = 1 + may_grow * ROOM_SHARE * room / max(len(records), 1)
    mover = Mover(records.dtype, aim, growth, models, workers, reference)
    outcomes, is_far = [], usable.copy()
    for rows in clusters(positions, np.flatnonzero(usable), WIDEST * aim.error):
        is_far[rows], is_all = False, len(rows) == len(records)
        outcomes += mover.best(positions if is_all else positions.take(rows, axis=1), aim.cuts)
    if sum(len(each.records) - len(each.pairing.there.first) for each in outcomes) > room:
        plainly = aim._replace(codec=Coder.LOSSY_OCTREE.label)  # which never adds points
        return move(records, plainly, is_lossy, models, workers, reference)
    far, unplaced = (take(records, np.flatnonzero(rows)) for rows in (is_far, ~usable))
    strays = position_columns(joined([far, unplaced], records.dtype))
    parts = [part for each in outcomes for part in each.parts]
    coder = max(parts, key=lambda part: len(part.payload)).coder if parts else Coder.LOSSY_OCTREE
    payload = moved.pack(parts, strays, aim.aspect)
    chunk = Chunk(coder, position_numbers(records.dtype), (), payload, moved.learnt_by(parts))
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


def decode_moved(
    chunks: Sequence[Chunk],
    records: np.ndarray,
    models: Models,
    workers: Workers,
    reference: Reference | None,
) -> bool:
    """Fill in the positions, if they are lossy. Says whether they are."""
    candidates = LEARNED | {Coder.LOSSY_OCTREE: ROUNDING}
    own = [chunk for chunk in chunks if chunk.coder in candidates]
    for chunk in own:
        if not chunk.fields or chunk.fields != position_numbers(records.dtype):
            raise damaged("lossy positions name fields that are not the positions")
        columns = position_columns(records)
        moved.unpack(chunk, candidates, columns, models, workers, reference)
    return bool(own)
