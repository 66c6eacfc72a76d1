"""One slab of a survey: what the encoder chooses for it, and how that is stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from puncta.nn.lanes import LANES
from puncta.nn.models import Models
from puncta.stream.wire import Cursor, blob, damaged, varint
from puncta.values.bits import roughness
from puncta.values.scales import narrowest
from puncta.values.slabs import Part, Plan
from puncta.values.survey.pulses import NEXT_PULSE, pulses_in
from puncta.values.survey.scene import NEIGHBOURS
from puncta.values.survey.stretches import FRONT, Attribute, Outline, Reach, Stretches

POINTS_A_CELL, LARGEST_CELL = 6, 1 << 30
UNSORTED_SHARE = 0.02  # of steps back in time, from which sorting by time pays
SAMPLE = 4096


def cell_for(u: np.ndarray, v: np.ndarray) -> int:
    """The side at which the occupied squares hold about `POINTS_A_CELL`."""
    u, v = u.astype(np.int64), v.astype(np.int64)
    side = np.sqrt(float(np.ptp(u)) * float(np.ptp(v)) * POINTS_A_CELL / len(u))
    for _ in range(3):
        whole = int(min(max(side, 1), LARGEST_CELL))
        keys = np.sort((u // whole << 31) + v // whole)
        side = whole * np.sqrt(POINTS_A_CELL * (np.count_nonzero(np.diff(keys)) + 1) / len(u))
    return int(min(max(side, 1), LARGEST_CELL))


def best_reach(stretches: Stretches, cells: np.ndarray) -> Reach:
    values = stretches.by_turn(cells[stretches.order], np.int64)
    turns = np.arange(FRONT, len(values) - LANES, len(values) // SAMPLE | 1)

    def cost(reach: Reach) -> float:
        nearest = stretches.neighbours_in(reach).reshape(-1, NEIGHBOURS)[turns, :2]
        return roughness((values[turns, None] - values[nearest]).ravel())

    return min(Reach.SPACE, Reach.MAP, key=cost)


@dataclass
class SurveySlab:
    """Its channels are the time if it `has_time`, the three axes, and then the attributes.

    Only an encoder needs the last two fields.
    """

    rows: np.ndarray
    has_time: bool
    searches: bool = False
    starts_pulse: np.ndarray | None = None  # for each record of the tile, where time cannot tell

    def code(
        self, models: Models, plans: Sequence[Plan], given: Sequence[np.ndarray | Part]
    ) -> list[Any]:
        """Turn each channel's cells into a part, or each part into the cells of these rows."""
        leading = 3 + self.has_time
        sources = [source for plan in plans for source in plan.references]
        if len(plans) < leading or min(sources, default=leading) < leading:
            raise damaged("a survey lacks its positions, or refers to them")
        own: list[Any] = [
            item.payload if isinstance(item, Part) else item[self.rows] for item in given
        ]
        is_decoding = isinstance(given[0], Part)
        if is_decoding:
            cursor = Cursor.over(own[0], "a survey")
            cell = cursor.varint(LARGEST_CELL - 1) + 1
            outline = Outline(cell, bool(cursor.varint(1)), bool(cursor.varint(1)))
            beats, own[0] = cursor.blob(), cursor.take(cursor.remaining)
        else:
            outline, beats = self.survey(own[:leading])
        stretches, limits = Stretches(len(self.rows), outline, models), [p.limit for p in plans]
        beats, *results = stretches.code_pulses(beats, own[0], limits[0] if self.has_time else 1)
        results += stretches.code_axes(limits[leading - 3 : leading], own[leading - 3 : leading])
        for plan, item in zip(plans[leading:], own[leading:], strict=True):
            if is_decoding:
                reach, item = Cursor.over(item, "a survey").member(Reach), item[1:]
            else:
                reach = best_reach(stretches, item) if self.searches else Reach.RECORDS
            references = tuple(source - leading for source in plan.references)
            result: Any = stretches.code_attribute(Attribute(plan.limit, reach, references), item)
            results.append(narrowest(result, plan.limit) if is_decoding else varint(reach) + result)
        if is_decoding:
            return results
        head = b"".join(map(varint, (outline.cell - 1, outline.searches, outline.sorts)))
        results[0] = head + blob(beats) + results[0]
        return [Part(True, payload) for payload in results]

    def survey(self, leading: Sequence[np.ndarray]) -> tuple[Outline, Any]:
        """The outline and the beats."""
        sorts = False
        if self.has_time:
            ticks = leading[0].astype(np.int64)
            beats = pulses_in(ticks).beats
            sorts = int(np.count_nonzero(np.diff(ticks) < 0)) > UNSORTED_SHARE * len(ticks)
        elif self.starts_pulse is None:
            beats = np.full(len(self.rows), NEXT_PULSE)
        else:
            beats = self.starts_pulse[self.rows]
        return Outline(cell_for(*leading[-2:]), self.searches, sorts), beats
