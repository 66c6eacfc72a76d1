"""The order of a sweep's records, as the ring that each belongs to.

Rings are offered in firing order, from the last record's own. Whether one's next point is due now
says almost everything, so the order costs next to nothing however the records are stored.
"""

from typing import NamedTuple

import numpy as np

from puncta.jit import kernel
from puncta.stream.range_coder import RangeCoder, code_counted, new_counters

LEADS, PER_COLUMN = 17, 4  # classes of how far ahead a ring's next point is
PLACES = 4  # the same ring, the next, a later one, and one in the next column
HEAD, LEFT = range(2)
WARM_UP_SYMBOLS = 256 * PLACES * LEADS
"""Beyond these, a record takes under two: the refusals cost under 2 bits for each acceptance."""


class Visits(NamedTuple):
    starts: np.ndarray
    firing: np.ndarray
    ticks: np.ndarray
    column: int
    points: np.ndarray  # for each record


def code_visits(coder: RangeCoder, visits: Visits, firsts: np.ndarray) -> None:
    """Decoding fills `visits.points`. Each ring is entered at its point in `firsts`, and wraps."""
    cursors = np.stack([visits.starts[:-1] + firsts, np.diff(visits.starts)])
    _code_visits(coder, new_counters(PLACES * LEADS), visits, cursors)


@kernel
def _code_visits(
    coder: RangeCoder, counters: np.ndarray, visits: Visits, cursors: np.ndarray
) -> None:
    starts, firing, ticks, column, points = visits
    turn, clock, alive, scale = 0, 0, len(firing), PER_COLUMN / column
    for record in range(len(points)):
        offers, has_wrapped = 0, False
        while True:
            ring = firing[turn]
            head = cursors[HEAD, ring]
            if cursors[LEFT, ring]:
                lead = min(max((ticks[head] - clock) * scale + LEADS / 2, 0.0), LEADS - 1.0)
                context = (PLACES - 1 if has_wrapped else min(offers, 2)) * LEADS + int(lead)
                offers += 1
                if offers == alive or code_counted(
                    coder, counters, context, int(head == points[record])
                ):
                    break
            turn += 1
            if turn == len(firing):
                turn, has_wrapped = 0, True
        points[record], clock = head, ticks[head]
        cursors[HEAD, ring] = head + 1 if head + 1 < starts[ring + 1] else starts[ring]
        cursors[LEFT, ring] -= 1
        alive -= not cursors[LEFT, ring]
