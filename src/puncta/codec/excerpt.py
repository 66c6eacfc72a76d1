"""A cloud, or the part of it that was asked for, on its way to memory or to a file."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO, Self

import numpy as np

from puncta import formats
from puncta.cloud import AXES, Cloud, Layout, frame_of
from puncta.codec.decoder import Stream, TiledStream, WholeFileStream
from puncta.codec.pipeline import Pipeline
from puncta.codec.preview import MOST_LEVELS, Preview
from puncta.codec.records import (
    box_of,
    copy_of,
    drain,
    joined,
    moved_box,
    names_of,
    narrow,
    opaque,
    take,
    with_fields,
)
from puncta.codec.settings import FieldNames, parse_fields
from puncta.codec.skipping import Glance, rows_in
from puncta.errors import FormatError, SettingsError
from puncta.formats.content import Content
from puncta.formats.untying import untied, without_tail
from puncta.stream.index import Box, union

BoxLike = str | Sequence[float] | Sequence[Sequence[float]] | np.ndarray


@dataclass(frozen=True)
class Selection:
    fields: tuple[str, ...] | None = None
    box: Box = ()
    level: int | None = None

    @classmethod
    def parse(cls, fields: FieldNames | None, box: BoxLike | None, level: int | None) -> Self:
        if level is not None and level not in range(MOST_LEVELS + 1):
            raise SettingsError(f"level must be a whole number, 0 to {MOST_LEVELS}, not {level!r}")
        whole = None if level is None else int(level)  # 2.0, or one of NumPy's
        return cls(parse_fields(fields), () if box is None else _parse_box(box), whole)

    @property
    def drops_points(self) -> bool:
        return bool(self.box) or self.level is not None


def _parse_box(box: BoxLike) -> Box:
    try:
        low, high = np.array(box.split(",") if isinstance(box, str) else box, float).reshape(2, 3)
    except (TypeError, ValueError):
        raise SettingsError(f"a box is six numbers, X0,Y0,Z0,X1,Y1,Z1, not {box!r}") from None
    if not (low <= high).all():
        raise SettingsError(f"a box gives its least x, y and z and then its greatest, not {box!r}")
    return (*low.tolist(), *high.tolist())


def _meet(first: Box, second: Box) -> bool:
    return all(first[a] <= second[a + 3] and second[a] <= first[a + 3] for a in range(3))


class Excerpt:
    def __init__(
        self, stream: Stream, selection: Selection, pipeline: Pipeline, whole_box: Box = ()
    ) -> None:
        """A preview's cells divide `whole_box`, which is otherwise the cloud's own."""
        self._selection, self._pipeline = selection, pipeline
        self.dtype = with_fields(stream.dtype, selection.fields, stream.layout)
        if selection.drops_points and not _empty(stream).has_positions:
            raise SettingsError("it has no positions, which a box or a level needs")
        tiles, box = stream.container.index.tiles, selection.box
        self._whole_box = whole_box or union(tile.box for tile in tiles)
        if box and isinstance(stream, TiledStream) and stream.number is None:
            stream = stream.only({at for at, t in enumerate(tiles) if _meet(t.box or box, box)})
        self.stream = stream

    def _layout(self) -> Layout | None:
        """Faces and grids hold only while every point is there. A salvage knows after the runs."""
        stream, layout = self.stream, self.stream.layout
        if self._selection.drops_points or (
            stream.is_partial and stream.count != stream.source_count
        ):
            layout = untied(layout)[0]
        has_lost_tail = stream.is_partial and stream.lost and not stream.container.index.tail
        return without_tail(layout) if has_lost_tail else layout

    def _tail(self, layout: Layout | None) -> Iterator[bytes]:
        return self.stream.tail() if layout == self.stream.layout else iter(())

    def runs(self) -> Iterator[np.ndarray]:
        stream, level = self.stream, self._selection.level
        placing = AXES if _empty(stream).has_positions else ()
        fields = {
            *names_of(self.dtype),
            *names_of(with_fields(stream.dtype, placing, stream.layout)),
        }
        preview = None
        if level is not None and self._whole_box:
            preview = Preview(self._whole_box, level, stream.layout)
        runs = stream.runs(self._pipeline, fields, self._glance(preview))
        return (
            narrow(run, self.dtype)
            for run in _thinned(runs, stream.layout, self._selection, preview)
        )

    def _glance(self, preview: Preview | None) -> Glance:
        stream, box, glance = self.stream, self._selection.box, Glance()
        if stream.number is not None:  # a frame is needed in full, by the next or with the last
            return glance
        if preview and stream.loss.approximated:
            glance.cell = preview.stored_cell
        if box and not (stream.layout and stream.layout.placement):
            frame = frame_of(stream.layout)
            slack = np.repeat([-1, 1], 3) * frame.is_scaled  # for the rounding there and back
            glance.box = tuple(moved_box(box, frame.stored) + slack)
        return glance

    def chunks(self) -> Iterator[Cloud]:
        layout = untied(self.stream.layout)[0]
        return (Cloud.from_records(copy_of(run), layout) for run in self.runs())

    def cloud(self) -> Cloud:
        if self._selection.drops_points or self.stream.is_partial:
            records = joined(self.runs(), self.dtype)
        else:
            records, done = opaque(np.empty(self.stream.count, self.dtype)), 0
            for run in self.runs():
                records[done : (done := done + len(run))] = opaque(run)
        layout = self._layout()
        return Cloud.from_records(records.view(self.dtype), layout, b"".join(self._tail(layout)))

    def write(self, file: BinaryIO, format: str, allow_loss: bool) -> int:
        """Gives the number of points."""
        stream, is_thinned = self.stream, self._selection.drops_points
        is_same = stream.layout and (format, self.dtype) == (stream.layout.format, stream.dtype)
        if isinstance(stream, WholeFileStream) and is_same and not is_thinned:
            shutil.copyfileobj(stream.open_content(), file)
            return stream.count
        if is_thinned and not allow_loss and formats.refers_to_points(stream.layout):
            raise FormatError(
                f"a part of it cannot keep the {untied(stream.layout)[1]}: "
                "pass --allow-loss to go without"
            )
        runs, count = self.runs(), stream.count
        if is_thinned or stream.is_partial:  # a header needs the count first
            held = Content(self.dtype, 0, runs, ()).held().runs
            runs, count = iter(held), sum(map(len, held))
        layout = self._layout()
        tail, steps = self._tail(layout), None if stream.loss.moved else stream.loss.steps
        formats.write(file, format, layout, self.dtype, count, runs, tail, allow_loss, steps)
        # A writer need not take what it has no room for, but damage there is still reported.
        drain(runs, tail)
        return count


def _empty(stream: Stream) -> Cloud:
    return Cloud.from_records(np.empty(0, stream.dtype), stream.layout)


def _thinned(
    runs: Iterable[np.ndarray],
    layout: Layout | None,
    selection: Selection,
    preview: Preview | None = None,
) -> Iterator[np.ndarray]:
    if selection.level is not None and not preview:
        runs = list(runs)
        whole_box = union(box_of(run, layout) for run in runs) or (0.0,) * 6
        preview = Preview(whole_box, selection.level, layout)
    for run in runs:
        if selection.box:
            run = take(run, rows_in(selection.box, [*Cloud.from_records(run, layout).positions.T]))
        if len(run := preview.thinned(run) if preview else run):
            yield run


def selected(cloud: Cloud, selection: Selection) -> Cloud:
    """The same of a cloud in memory."""
    records, layout = cloud.records, cloud.layout
    kept = with_fields(records.dtype, selection.fields, layout)
    if selection.drops_points:
        records = joined(_thinned([records], layout, selection), records.dtype)
        layout = untied(layout)[0]
    return Cloud.from_records(narrow(records, kept), layout, cloud.tail * (layout == cloud.layout))
