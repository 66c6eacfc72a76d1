"""The order in which a sweep's points are coded.

Rings are the lanes. Each goes on only while the ring below it is a few points ahead, so every
point has neighbours on both sides in that ring.
"""

from typing import NamedTuple, Self

import numpy as np

from puncta.geometry.scan.features import (
    BELOW,
    FURTHER,
    HERE,
    MARGIN,
    OFFSETS,
    RING,
    Batch,
    Channel,
)
from puncta.jit import inline, kernel
from puncta.nn.lanes import (
    LANES,
)
from puncta.nn.memory import get, get_lane, put, put_lane

LEAD = 3  # points by which the ring below is ahead
OFFSET_STEP, FARTHEST = 2.0**-4, 1e6  # rounding keeps offsets clear of denormals
HEAD, POINTER = range(2)


class Layout(NamedTuple):
    """Where some rings' points lie. `places` are azimuths in the sensor's steps, by point."""

    starts: np.ndarray
    strides: np.ndarray
    places: np.ndarray
    column: float


class Front(NamedTuple):
    """How far coding has come. Points are numbered from MARGIN."""

    layout: Layout
    cursors: np.ndarray  # for each ring: its next point, and the nearest to that in the ring below
    belows: np.ndarray  # for each coded point, the nearest below

    @classmethod
    def at_start(cls, layout: Layout) -> Self:
        """The places are 0 where the layout has none: coding the steps then fills them in."""
        starts = layout.starts + MARGIN
        places = np.zeros(starts[-1] + MARGIN)
        places[MARGIN:][: len(layout.places)] = layout.places
        cursors = np.stack([starts[:-1], np.roll(starts[:-1], 1)])
        belows = np.full(len(places), MARGIN // 2, np.int32)
        return cls(layout._replace(starts=starts, places=places), cursors, belows)


@inline
def is_ready(front: Front, channel: Channel, ring: int) -> bool:
    """Move the ring's pointer up to its next point, if the ring below has come far enough."""
    starts, strides, places, column = front.layout
    head = front.cursors[HEAD, ring]
    if head == starts[ring + 1] or not ring:
        return head < starts[ring + 1]
    if channel.are_steps:
        place = places[head - 1] + column * strides[ring] / 2 if head > starts[ring] else -np.inf
    else:
        place = places[head] - column * strides[ring - 1] / 2
    pointer, done = front.cursors[POINTER, ring], front.cursors[HEAD, ring - 1]
    while pointer < done - 1 and places[pointer] < place:
        pointer += 1
    front.cursors[POINTER, ring] = pointer
    return pointer + LEAD <= done or done == starts[ring]


@kernel
def pick_points(front: Front, channel: Channel, batch: Batch, ring: int) -> tuple[int, int]:
    """Fill the lanes from the rings that are ready, from `ring` on. Gives a count and the next."""
    picks, layout, count = batch.picks, front.layout, 0
    for _ in range(len(layout.strides)):
        if count == LANES:
            break
        if is_ready(front, channel, ring):
            put_lane(picks, RING, count, ring)
            count += 1
        ring = ring + 1 if ring + 1 < len(layout.strides) else 0
    if not count:
        return 0, 0
    source = 0
    for lane in range(LANES):  # spare lanes repeat the others
        own = get_lane(picks, RING, source)
        source = source + 1 if source + 1 < count else 0
        head = front.cursors[HEAD, own]
        below = front.cursors[POINTER, own] if own else MARGIN // 2
        front.belows[head] = below
        put_lane(picks, RING, lane, own)
        put_lane(picks, HERE, lane, head)
        put_lane(picks, BELOW, lane, below)
        put_lane(picks, FURTHER, lane, front.belows[below])
        place, scale = (
            layout.places[head - channel.are_steps],
            1 / (layout.strides[own] * OFFSET_STEP),
        )
        for k in range(3):
            offset = min(max((layout.places[below + k - 1] - place) * scale, -FARTHEST), FARTHEST)
            put_lane(batch.work, OFFSETS + k, lane, int(offset) * OFFSET_STEP)
    for k in range(BELOW - 2):
        put(picks, k, get(picks, HERE) - (k + 1))
    for k in -2, -1, 1, 2:
        put(picks, BELOW + k, get(picks, BELOW) + k)
    for k in -1, 1:
        put(picks, FURTHER + k, get(picks, FURTHER) + k)
    return count, ring


@inline
def advance(front: Front, channel: Channel, ring: int, value: int) -> None:
    starts, strides, places, _ = front.layout
    point = front.cursors[HEAD, ring]
    if channel.are_steps:
        places[point] = (places[point - 1] if point > starts[ring] else 0.0) + value * strides[ring]
    front.cursors[HEAD, ring] += 1
