"""Finds a field's values in the frame before, and the nets that were adapted to them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from puncta.cloud import field_of
from puncta.nn.memory import RECORD
from puncta.values.bits import SAMPLE, bits_of, deviations, ordinals, roughness
from puncta.values.matches import GAP, Matches, by_place, by_row
from puncta.values.reference import Reference
from puncta.values.scales import MAX_LIMIT, FixedPoint, Grid, Scale, Table, Whole
from puncta.values.splits import Split


class Link(IntEnum):
    """How a field leans on the frame before. The numbers follow those of the splits."""

    NETS = 4  # for its adapted nets alone
    ROW = 5  # each record's past is the record in its row
    PLACE = 6  # or those nearest to it
    SAME_ROW = 7  # as those two, and the field is all as it was
    SAME_PLACE = 8

    @property
    def is_by_row(self) -> bool:
        return self in (Link.ROW, Link.SAME_ROW)

    @property
    def is_same(self) -> bool:
        return self >= Link.SAME_ROW


class PastCells(NamedTuple):
    """For each record of a tile, on a channel's own scale."""

    nearest: np.ndarray
    blend: np.ndarray
    gaps: np.ndarray


@dataclass(frozen=True)
class History:
    """Of one channel. The nets are by slab, and each slab adds its own to `adapted`."""

    earlier: Mapping[int, object] = field(default_factory=dict)
    past: Callable[[], PastCells] | None = None
    adapted: dict[int, object] = field(default_factory=dict)


@np.errstate(all="ignore")
def cells_near(scale: Scale, column: np.ndarray) -> np.ndarray:
    """The cells that these values would have, or the nearer end."""
    if isinstance(scale, Whole):
        first, step = np.uint64(scale.first), np.uint64(max(scale.step, 1))
        cells = (np.maximum(ordinals(column), first, dtype=np.uint64) - first) // step
    elif isinstance(scale, Table):
        cells = np.searchsorted(scale.entries, ordinals(column))
    else:
        assert isinstance(scale, Grid | FixedPoint)
        values = column.astype(np.float64)
        if isinstance(scale, Grid):
            indices = scale.lattice.nearest(values)
        else:
            indices = np.trunc(np.ldexp(values, -scale.exponent))
        cells = np.fmin(np.fmax(indices - scale.first, 0), MAX_LIMIT).astype(np.int64)
    return np.minimum(cells, scale.limit - 1).astype(np.int64)


def past_cells(matches: Matches, scale: Scale, column: np.ndarray) -> PastCells:
    cells = cells_near(scale, column[matches.rows])
    table, result = (np.zeros((n, RECORD), np.float32) for n in (len(cells), matches.points))
    table[:, 0] = cells
    matches.blended(table, result)
    return PastCells(cells[matches.nearest[: matches.points, 0]], result[:, 0], result[:, GAP])


class Before:
    """The frame before, as the fields of one tile see it."""

    def __init__(
        self, records: np.ndarray, positions: Sequence[np.ndarray], reference: Reference
    ) -> None:
        self.dtype, self.reference = records.dtype, reference
        is_as_long = len(reference.records) == len(records)
        self.by_row = cache(lambda: by_row(np.arange(len(records))) if is_as_long else None)
        self.by_place = cache(lambda: by_place(positions, reference) if positions else None)

    def number_of(self, own: int) -> int | None:
        """That of the field with this one's name and type."""
        dtype, name = self.reference.records.dtype, (self.dtype.names or ())[own]
        names = dtype.names or ()
        return names.index(name) if name in names and dtype[name] == self.dtype[own] else None

    def matches(self, link: Link, fields: Sequence[int]) -> Matches | None:
        """None unless the frame before has those fields, and points that the link can follow."""
        if link is Link.NETS or None in map(self.number_of, fields):
            return None
        return self.by_row() if link.is_by_row else self.by_place()

    def values(self, own: int, link: Link, rows: slice = slice(None)) -> np.ndarray:
        """The field in the records that the link leads to, from those `rows` of the tile."""
        matches, number = self.matches(link, [own]), self.number_of(own)
        assert matches and number is not None
        nearest = matches.nearest[: matches.points, 0][rows]
        return field_of(self.reference.records, number)[matches.rows[nearest]]

    def link_for(self, records: np.ndarray, own: int, split: Split) -> Link | None:
        values, sizes = field_of(records, own), {}
        sample = slice(None, None, len(values) // SAMPLE + 1)
        for link, same in (Link.ROW, Link.SAME_ROW), (Link.PLACE, Link.SAME_PLACE):
            if self.matches(link, [own, *split.sources]):
                steps = deviations(values[sample], self.values(own, link, sample))
                sizes[link] = roughness(steps.ravel().astype(np.float64))
                if not sizes[link] and (bits_of(values) == bits_of(self.values(own, link))).all():
                    return same
        has_nets = key_of(self.dtype, own) in self.reference.learnt
        return min(sizes, key=sizes.__getitem__, default=Link.NETS if has_nets else None)

    def history(self, own: int, link: Link, split: Split, column: int, scale: Scale) -> History:
        earlier = self.reference.learnt.get(key_of(self.dtype, own), {}).get(column, {})
        if not (matches := self.matches(link, [own, *split.sources])):
            return History(earlier)
        number, *sources = (self.number_of(each) or 0 for each in (own, *split.sources))
        columns = replace(split, sources=tuple(sources)).columns(self.reference.records, number)
        return History(earlier, partial(past_cells, matches, scale, columns[column]))


def key_of(dtype: np.dtype, own: int) -> str:
    return f"values of {(dtype.names or ())[own]}"


def learnt_by(dtype: np.dtype, own: int, histories: Sequence[History]) -> dict[str, Any]:
    """For the field's `Chunk.learnt`."""
    return {key_of(dtype, own): dict(enumerate(history.adapted for history in histories))}
