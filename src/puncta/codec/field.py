"""A stream's LVAC fields as functions of space, across all of its tiles."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from puncta.attributes.cells import FARTHEST
from puncta.attributes.groups import find_groups
from puncta.attributes.lvac.blocks import VOXEL_LEVEL
from puncta.attributes.lvac.chunks import GroupField
from puncta.attributes.lvac.harmonics import seen_colours
from puncta.cloud import AXES, Cloud, frame_of, position_fields
from puncta.codec.decoder import Stream, TiledStream
from puncta.codec.positions import position_columns
from puncta.codec.records import copy_of, moved_box, names_of, narrow, opaque, with_fields
from puncta.codec.skipping import Glance
from puncta.errors import SettingsError
from puncta.metrics.fields import colour_peak
from puncta.stream.chunk import Coder
from puncta.workers import Workers

HELD_TILES = 8


class TileField(NamedTuple):
    lowest: np.ndarray  # the corner that its functions measure from
    groups: list[GroupField]
    blank: np.ndarray  # a record that is opaque, where colour has an alpha

    @np.errstate(all="ignore")
    def offsets(self, positions: np.ndarray) -> np.ndarray:
        """As in a tile, a coordinate such as NaN counts as the lowest."""
        offsets = positions - self.lowest
        if not -FARTHEST < positions.min(initial=0) <= positions.max(initial=0) < FARTHEST:
            offsets[~(np.abs(positions) < FARTHEST)] = 0
        return offsets

    def distances(self, positions: np.ndarray) -> np.ndarray:
        """Squared, to about the nearest of its points."""
        return self.groups[0].field.pyramid[VOXEL_LEVEL].distances(self.offsets(positions))

    def records_at(self, positions: np.ndarray, workers: Workers) -> np.ndarray:
        records = opaque(self.blank).repeat(len(positions)).view(self.blank.dtype)
        offsets = self.offsets(positions)
        for group in self.groups:
            group.fill(records, offsets, workers)
        return records


def _repainted(own: np.ndarray, found: np.ndarray) -> list[str]:
    """Write the colour of `found` as `own` stores colour. Gives the fields that are left to add."""
    names = names_of(found.dtype)
    targets, sources = (
        [group for group in find_groups(records.dtype) if group.space.is_colour]
        for records in (own, found)
    )
    if not (targets and sources):
        return list(names)
    colour = np.array(sources[0].columns(found)[0])
    for group in targets:
        columns = group.columns(own)[0]
        white = colour_peak(np.array(columns))
        scaled = colour * (white / colour_peak(colour))
        for column, values in zip(columns, scaled, strict=True):
            column[:] = values if column.dtype.kind == "f" else np.rint(values).clip(0, white)
    return [name for field, name in enumerate(names) if field not in sources[0].fields]


class StreamField:
    """Decodes a tile when a query first needs it. Each position is answered by its nearest tile."""

    def __init__(self, stream: Stream, workers: Workers) -> None:
        tiles = stream.container.index.tiles if isinstance(stream, TiledStream) else ()
        entries = stream.container.head(0).chunks if tiles else []
        fields = [entry.fields for entry in entries if entry.coder is Coder.LVAC]
        if not (isinstance(stream, TiledStream) and fields and position_fields(stream.dtype)):
            raise SettingsError("it holds no function of space: encode with --attribute-codec lvac")
        stream.check_fields(0, fields)
        names = [names_of(stream.dtype)[field] for group in fields for field in group]
        self.stream, self.workers, self.dtype = stream, workers, with_fields(stream.dtype, names)
        self.frame = frame_of(stream.layout)
        boxes = (moved_box(tile.box, self.frame.stored) for tile in tiles)
        self.boxes = [np.reshape(box or [-np.inf] * 3 + [np.inf] * 3, (2, 3)) for box in boxes]
        self.tile = lru_cache(HELD_TILES)(self._decode)

    def _decode(self, number: int) -> TileField:
        tile = self.stream.container.tile(number)
        (records, _), groups = self.stream.decode(number, tile, self.workers, Glance())
        if not groups:
            raise SettingsError(f"tile {number} holds no function of space")
        blank = np.zeros(1, records.dtype)
        for group in (each.group for each in groups):
            for alpha, own in zip(group.columns(blank)[1], group.columns(records)[1], strict=True):
                alpha[:] = own.max()
        with np.errstate(all="ignore"):
            columns = [column.astype(np.float64) for column in position_columns(records)]
        lowest = [axis.min(where=np.abs(axis) < FARTHEST, initial=FARTHEST) for axis in columns]
        return TileField(np.array(lowest), groups, blank)

    @np.errstate(all="ignore")
    def _owners(self, positions: np.ndarray) -> np.ndarray:
        owners, least = np.zeros(len(positions), np.int64), np.full(len(positions), np.inf)
        # Tiles whose boxes hold a position go first, and then few others can be any nearer.
        for is_inside in (True, False):
            for number, (low, high) in enumerate(self.boxes):
                x, y, z = np.square(positions - positions.clip(low, high)).T
                rows = np.flatnonzero(((x + y + z == 0) == is_inside) & (x + y + z < least))
                if len(rows):
                    distances = self.tile(number).distances(positions[rows])
                    nearer = distances < least[rows]
                    owners[rows[nearer]], least[rows[nearer]] = number, distances[nearer]
        return owners

    def records_at(self, positions: np.ndarray) -> np.ndarray:
        """The fields that LVAC coded."""
        with np.errstate(all="ignore"):
            positions = np.ascontiguousarray(positions, np.float64)
        if self.frame.is_scaled:
            # Scaling there and back leaves a point just beside its own cell.
            positions = np.round(self.frame.stored(positions), 3)
        if len(self.boxes) == 1:
            return narrow(self.tile(0).records_at(positions, self.workers), self.dtype)
        owners, records = self._owners(positions), np.empty(len(positions), self.dtype)
        for number in np.unique(owners).tolist():
            rows = np.flatnonzero(owners == number)
            found = self.tile(number).records_at(positions[rows], self.workers)
            opaque(records)[rows] = opaque(narrow(found, self.dtype))
        return records

    def cloud_at(self, positions: ArrayLike, view: ArrayLike | None = None) -> Cloud:
        given = Cloud(positions).positions
        records = self.records_at(given)
        fields = {name: records[name] for name in names_of(self.dtype) if name not in AXES}
        if view is not None:
            try:
                directions = np.broadcast_to(np.asarray(view, np.float64), given.shape)
            except (TypeError, ValueError):
                raise SettingsError(
                    "view must be one direction, or one for each position"
                ) from None
            fields |= seen_colours(records, directions)
        return Cloud(given, **fields)

    def painted(self, cloud: Cloud) -> Cloud:
        """The cloud with these fields added, or in place of its own. Colour keeps its form."""
        found = self.records_at(cloud.positions)
        own = copy_of(cloud.records)
        added = _repainted(own, found)
        columns = {name: own[name] for name in names_of(own.dtype)}
        columns |= {name: found[name] for name in added}
        kinds = [(name, column.dtype, column.shape[1:]) for name, column in columns.items()]
        records = np.empty(len(cloud), kinds)
        for name, column in columns.items():
            records[name] = column
        return Cloud.from_records(records, cloud.layout, cloud.tail)
