"""Carries a group's values over from the frame before, onto the leaves of this frame's trees."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from puncta.attributes import spans
from puncta.attributes.cells import Slab
from puncta.attributes.groups import Group
from puncta.attributes.raht.learned import Memory
from puncta.attributes.raht.tree import new_records
from puncta.attributes.signals import to_signals
from puncta.values.matches import Matches, by_place, by_row
from puncta.values.reference import Reference


class Pasts:
    """For one tile. A slab's points are matched once, for all groups."""

    def __init__(
        self, records: np.ndarray, positions: Sequence[np.ndarray], reference: Reference | None
    ) -> None:
        self.records, self.positions, self.reference = records, positions, reference
        self.matches: dict[int, Matches | None] = {}

    def columns(self, group: Group) -> list[np.ndarray]:
        """The group's columns in the frame before, by name, or none if they do not fit."""
        if self.reference is None:
            return []
        before = self.reference.records
        names, others = self.records.dtype.names or (), before.dtype.names or ()
        if not all(names[field] in others for field in group.fields):
            return []
        same = Group(group.space, tuple(others.index(names[field]) for field in group.fields))
        columns = same.columns(before)[0] if same.fits(before.dtype) else []
        return columns if len(columns) == len(group.columns(self.records)[0]) else []

    def has(self, group: Group) -> bool:
        return bool(self.columns(group))

    def memories(self, group: Group, slabs: int) -> tuple[list[Memory], dict[str, Any]]:
        """One for each slab, and the `Chunk.learnt` that coding with them fills."""
        name = f"raht of {(self.records.dtype.names or ())[group.fields[0]]}"
        earlier = self.reference.learnt.get(name, {}) if self.reference else {}
        memories = [Memory(earlier.get(slab, {}), {}) for slab in range(slabs)]
        return memories, {name: {slab: each.adapted for slab, each in enumerate(memories)}}

    def match(self, slab: Slab) -> Matches | None:
        if self.reference and self.positions:
            return by_place([column[slab.rows] for column in self.positions], self.reference)
        is_as_long = self.reference and len(self.reference.records) == len(self.records)
        return by_row(slab.rows) if is_as_long else None

    def signals(self, group: Group, span: spans.Span, slab: Slab) -> list[np.ndarray]:
        """With each leaf's gap as its last number. None if the frame before is nowhere near."""
        if id(slab) not in self.matches:
            self.matches[id(slab)] = self.match(slab)
        if (matches := self.matches[id(slab)]) is None:
            return []
        values = spans.rescaled([column[matches.rows] for column in self.columns(group)], span)
        pasts = []
        for signal in to_signals(values, slice(None), group.space):
            pasts.append(new_records(matches.points + 1))
            matches.blended(signal[1:], pasts[-1][1:])
        return pasts
