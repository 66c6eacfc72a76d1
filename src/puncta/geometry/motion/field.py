"""A motion that varies through space: that of a body. docs/motion.md has the payload."""

import numpy as np

from puncta.geometry.motion.frames import Frame
from puncta.geometry.motion.lattice import (
    GREATEST_UNIT,
    LEAST_UNIT,
    MOST_CELLS,
    WIDEST,
    Box,
    codes_at,
    lattices_over,
    occupied,
    span_of,
)
from puncta.geometry.motion.residuals import MOVE_UNIT, decode_moves
from puncta.geometry.motion.search import search_field
from puncta.stream.range_coder import new_decoder
from puncta.stream.wire import Cursor, damaged, reals, varint
from puncta.values.reference import Reference
from puncta.workers import Workers

HAS_UNIT, HAS_BOX, LEVEL = 1, 2, 4  # the parts of the number that starts a field


def search(
    records: np.ndarray,
    positions: np.ndarray,
    before: Reference,
    error: float,
    quality: float | None,
    effort: str,
    workers: Workers,
) -> bytes | None:
    """The payload of a motion that is worth its bytes, or None if `before` is of no use.

    `positions` are those of the `records`, 3 x n and finite. `error` is what their geometry will
    be coded to, or 0, and `quality` that of any lossy attributes.
    """
    now, earlier = Frame(records, positions), Frame(before.records, before.places)
    if not (found := search_field(now, earlier, error, quality, effort)):
        return None
    shift, box, levels, residuals = found
    if not (box and levels):
        return reals(shift.tolist()) if shift.any() else b""
    has_unit, has_box = box.unit != 1, not np.array_equal(box[:2], span_of(before.places))
    return (
        reals(shift.tolist())
        + varint(LEVEL * levels + HAS_BOX * has_box + HAS_UNIT * has_unit)
        + reals([box.unit]) * has_unit
        + reals([*box.low, *box.high]) * has_box
        + residuals
    )


@np.errstate(all="ignore")
def follow(payload: bytes, before: Reference, workers: Workers) -> Reference:
    cursor = Cursor.over(payload, "a motion")
    if not np.isfinite(shift := np.array(cursor.reals(3))).all():
        raise damaged("a motion is impossible")
    places = before.places + shift[:, None]
    if cursor.remaining:
        add_field(cursor, before.places, places)
    return before._replace(places=places)


def add_field(cursor: Cursor, places: np.ndarray, moved: np.ndarray) -> None:
    levels, form = divmod(cursor.varint(), LEVEL)
    unit = cursor.reals(1)[0] if form & HAS_UNIT else 1.0
    low, high = np.reshape(cursor.reals(6), (2, 3)) if form & HAS_BOX else span_of(places)
    box = Box(low, high, unit)
    is_sound = LEAST_UNIT <= unit <= GREATEST_UNIT and 0 <= box.extent < WIDEST - 1
    if not (is_sound and 0 < levels <= box.top):
        raise damaged("a motion is impossible")
    scale, ticks = box.top + 1 - levels, box.ticks(places)
    cells = occupied(codes := codes_at(ticks, scale), scale)
    if not 0 < len(cells) <= MOST_CELLS:
        raise damaged("a motion does not fit the frame before")
    lattices = lattices_over(cells, scale, box.top)
    moves = decode_moves(new_decoder(cursor.take(cursor.remaining)), lattices)
    for row, part in zip(
        moved, lattices[-1].at(lattices[-1].spots(ticks, codes), moves), strict=True
    ):
        row += part * np.float64(unit / MOVE_UNIT)
