"""Codes several channels of one slab of points, each along the route that suits it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from puncta.nn.lanes import LANES
from puncta.nn.models import Models
from puncta.stream.range_coder import finish, new_decoder, new_encoder
from puncta.stream.wire import Cursor, blob, varint
from puncta.values.bits import ordinals, roughness, runs_of
from puncta.values.coder import Coded, Given, code_channel
from puncta.values.contexts import Route, along_records, places_of, through_space
from puncta.values.further import uses_wide_net
from puncta.values.history import History, PastCells
from puncta.values.scales import MAX_LIMIT, narrowest

TWO_SLABS = 100_000  # points from which a second thread is worth restarting adaptation for
SAMPLE = 4096
CHANGES_SHARE = 0.7  # of the values' roughness


class Plan(NamedTuple):
    """What a decoder must know of a channel. `references` number earlier channels."""

    limit: int
    references: tuple[int, ...]
    history: History | None = None

    @property
    def may_change(self) -> bool:
        """Whether it can be coded as changes since the frame before, which span twice as much."""
        return bool(self.history and self.history.past) and 2 * self.limit <= MAX_LIMIT


class Part(NamedTuple):
    """One channel of one slab."""

    follows_records: bool
    payload: bytes
    as_changes: bool = False

    def pack(self) -> bytes:
        return varint(self.follows_records + 2 * self.as_changes) + blob(self.payload)

    @classmethod
    def read(cls, cursor: Cursor, plan: Plan) -> Self:
        as_changes, follows_records = divmod(cursor.varint(3 if plan.may_change else 1), 2)
        return cls(bool(follows_records), cursor.blob(), bool(as_changes))


def slab_count(count: int) -> int:
    return 2 if count >= TWO_SLABS else 1


class Slab:
    """Some `rows` of a tile, in order. Routes are worked out when first needed."""

    def __init__(self, rows: np.ndarray, positions: Sequence[np.ndarray], number: int = 0) -> None:
        self.rows, self.positions, self.number = rows, positions, number
        self.routes: dict[bool, Route] = {}

    @classmethod
    def cut(cls, count: int, positions: Sequence[np.ndarray], by_space: bool) -> list[Self]:
        """Halves of the records, or the two sides of a plane across the longest axis."""
        parts = np.array_split(np.arange(count), slab_count(count))
        if by_space and len(parts) > 1:
            step = count // SAMPLE
            places = places_of([column[::step] for column in positions])
            along = ordinals(positions[int(np.ptp(places, axis=0).argmax())])
            is_low = along < np.sort(along[::step])[len(places) // 2]
            if count // 4 < np.count_nonzero(is_low) < count - count // 4:
                parts = [np.flatnonzero(side) for side in (is_low, ~is_low)]
        return [cls(rows, positions, number) for number, rows in enumerate(parts)]

    @classmethod
    def suiting(
        cls, models: Models, count: int, positions: Sequence[np.ndarray], by_space: bool
    ) -> list[Self]:
        """A wide net spares no time: one slab, swept lengthwise for the narrowest front."""
        if not (positions and uses_wide_net(models, count)):
            return cls.cut(count, positions, by_space)
        places = places_of([column[:: count // SAMPLE + 1] for column in positions])
        axes = np.argsort(-np.ptp(places[:, :3], axis=0), kind="stable")
        return [cls(np.arange(count), [positions[axis] for axis in axes])]

    def route(self, follows_records: bool) -> Route:
        # Not a cached_property: before Python 3.12 its lock is shared by all slabs.
        follows_records |= not self.positions
        if follows_records not in self.routes:
            places = (
                places_of([axis[self.rows] for axis in self.positions]) if self.positions else None
            )
            self.routes[follows_records] = (
                along_records(len(self.rows), places)
                if follows_records or places is None
                else through_space(places)
            )
        return self.routes[follows_records]

    def best_route(self, cells: np.ndarray) -> tuple[bool, float]:
        """Whether to follow the records, and how rough the cells then are.

        Space offers neighbours on all sides, so the previous record has to be clearly better.
        """
        steps = np.diff(runs_of(cells).astype(np.int64))
        in_records = min(roughness(steps), roughness(np.diff(steps)))
        if not self.positions:
            return True, in_records
        route = self.route(follows_records=False)
        turns = np.arange(0, len(cells), len(cells) // SAMPLE + 1)
        nearest = np.maximum(route.context.neighbours[turns + LANES, 0] - LANES, 0)
        in_space = roughness(cells[route.rows[turns]].astype(np.int64) - cells[route.rows[nearest]])
        follows = in_records < max(in_space - 1, in_space / 2)
        return follows, in_records if follows else in_space

    def best_form(self, cells: np.ndarray, shifts: np.ndarray | None) -> tuple[np.ndarray, Part]:
        """The cells or, where those are far smoother, their changes; and a part that says which."""
        follows, size = self.best_route(cells)
        if shifts is not None:
            changes_follow, changes_size = self.best_route(changes := cells + shifts)
            if changes_size < CHANGES_SHARE * size:
                return changes, Part(changes_follow, b"", as_changes=True)
        return cells, Part(follows, b"")

    def code(
        self, models: Models, plans: Sequence[Plan], given: Sequence[np.ndarray | Part]
    ) -> list[Any]:
        """Turn each channel's cells into a part, or each part into the cells of these rows."""
        last_use = {source: user for user, plan in enumerate(plans) for source in plan.references}
        held: dict[int, Coded] = {}
        results: list[np.ndarray | Part] = []
        for number, (plan, item) in enumerate(zip(plans, given, strict=True)):
            references = [held[source] for source in plan.references]
            result, held[number] = self.code_one(models, plan, item, references)
            held = {key: value for key, value in held.items() if last_use.get(key, 0) > number}
            results.append(result)
        return results

    def code_one(
        self, models: Models, plan: Plan, item: np.ndarray | Part, references: Sequence[Coded]
    ) -> tuple[np.ndarray | Part, Coded]:
        history = plan.history or History()
        past = history.past and PastCells(*(part[self.rows] for part in history.past()))
        # A change counts from the largest fall.
        shifts = plan.limit - 1 - past.nearest if past and plan.may_change else None
        if isinstance(item, Part):
            coder, cells, part = new_decoder(item.payload), None, item
        else:
            coder, (cells, part) = new_encoder(), self.best_form(item[self.rows], shifts)
        repeats, limit = past and past.nearest, plan.limit
        if part.as_changes:
            repeats, limit = np.full(len(self.rows), limit - 1), 2 * limit - 1
        given = Given(references, history.earlier.get(self.number), past, repeats)
        route = self.route(part.follows_records)
        coder, coded, adapted = code_channel(coder, models, route, cells, limit, given)
        history.adapted[self.number] = adapted
        if cells is not None:
            return part._replace(payload=finish(coder)), coded
        cells = coded.by_row(coded.values)
        if part.as_changes:
            cells = (cells - shifts) % plan.limit
        return narrowest(cells, plan.limit), coded
