"""A stream that stays open: frames by number, a cloud in chunks, and LVAC's functions."""

import operator
import os
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, overload

from puncta.api.inputs import Data, naming, stream_file
from puncta.api.recorder import Recorder
from puncta.cloud import Cloud
from puncta.codec.excerpt import BoxLike, Excerpt, Selection
from puncta.codec.frames import Frames, open_frames
from puncta.codec.info import Info, describe_frames
from puncta.codec.names import frame_stem
from puncta.codec.pipeline import Pipeline
from puncta.codec.salvage import salvaged
from puncta.codec.settings import FieldNames, Settings, check_threads
from puncta.errors import SettingsError, StreamError
from puncta.formats.source import StrPath
from puncta.workers import Workers

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from puncta.codec.field import StreamField


class Seat:
    """One thread's own way into the file. A forked process shares neither offsets nor pools."""

    def __init__(self, source: Path | Data, threads: int | None) -> None:
        self.process, self.file, self._threads = os.getpid(), stream_file(source), threads
        self.close = weakref.finalize(self, self.file.close)
        self.identity = None if isinstance(source, Data) else os.fstat(self.file.fileno())[1:3]
        self.frames: Frames
        self._functions: StreamField | None = None

    def functions(self) -> "StreamField":
        from puncta.codec.field import StreamField  # loads Numba, which takes 0.4 s

        if self.frames.is_sequence:
            raise SettingsError("it is a sequence, and only one cloud's functions can be asked")
        if self._functions is None:
            self._functions = StreamField(self.frames.opened(0), Workers(self._threads))
        return self._functions


class Opened:
    """A stream's frames, as a read-only list of clouds. A single cloud is one frame.

    Threads and forked or spawned processes may share it. Reading in order is quickest.
    """

    def __init__(self, source: StrPath | Data, threads: int | None, salvage: bool) -> None:
        check_threads(threads)
        self._given = source
        self._source = source if isinstance(source, Data) else Path(source).absolute()
        self._threads, self._salvage, self._is_closed = threads, salvage, False
        self._local, self._seats = threading.local(), weakref.WeakSet[Seat]()
        seat = Seat(source if isinstance(source, Data) else Path(source), threads)
        self._identity = seat.identity
        with naming(source):
            self._frames = salvaged(seat.file) if salvage else open_frames(seat.file)
            self._enter(seat)
            if not self._frames.is_sequence:
                seat.frames.opened(0)  # so that a damaged index is met here

    def __reduce__(self) -> tuple[Any, ...]:
        return Opened, (self._source, self._threads, self._salvage)

    def _enter(self, seat: Seat) -> Seat:
        if seat.identity != self._identity:
            raise StreamError("it has been replaced since it was opened")
        seat.frames, self._local.seat = self._frames.reading(seat.file), seat
        self._seats.add(seat)
        return seat

    def _seat(self) -> Seat:
        if self._is_closed:
            raise SettingsError("it has been closed")
        seat = getattr(self._local, "seat", None)
        is_own = seat is not None and seat.process == os.getpid()
        return seat if seat and is_own else self._enter(Seat(self._source, self._threads))

    @property
    def info(self) -> Info:
        with naming(self._given):
            return describe_frames(self._seat().frames)

    @property
    def names(self) -> list[str]:
        """Of the frames' files."""
        with naming(self._given):
            streams = map(self._seat().frames.opened, range(len(self)))
            return [frame_stem(each.name, each.number or 0) + each.suffix for each in streams]

    @property
    def lost(self) -> list[str]:
        """What a salvage could not recover."""
        return [*self._frames.lost]

    def __len__(self) -> int:
        return len(self._frames)

    @overload
    def __getitem__(self, frame: int) -> Cloud: ...
    @overload
    def __getitem__(self, frame: slice) -> list[Cloud]: ...
    def __getitem__(self, frame: int | slice) -> Cloud | list[Cloud]:
        if not isinstance(frame, slice):
            return self.read(frame)
        places = range(len(self))[frame]
        return [*map(self.read, sorted(places))][:: 1 if places.step > 0 else -1]

    def __iter__(self) -> Iterator[Cloud]:
        return map(self.read, range(len(self)))

    def read(
        self,
        frame: int = 0,
        *,
        fields: FieldNames | None = None,
        box: BoxLike | None = None,
        level: int | None = None,
    ) -> Cloud:
        """A frame, or the part of it in a `box`, or a preview."""
        if not -len(self) <= operator.index(frame) < len(self):
            raise IndexError(f"there is no frame {frame}: the stream has {len(self):,}")
        selection, place = Selection.parse(fields, box, level), frame % len(self)
        with Pipeline(self._threads) as pipeline, naming(self._given):
            excerpt = self._excerpt(place, selection, pipeline)
            with self._frames.naming(place):
                return excerpt.cloud()

    def chunks(
        self,
        *,
        fields: FieldNames | None = None,
        box: BoxLike | None = None,
        level: int | None = None,
    ) -> Iterator[Cloud]:
        """All the points in order, as clouds of up to about a million, in bounded memory."""
        selection = Selection.parse(fields, box, level)
        with Pipeline(self._threads) as pipeline, naming(self._given):
            for place in range(len(self)):
                excerpt = self._excerpt(place, selection, pipeline)
                with self._frames.naming(place):
                    yield from excerpt.chunks()

    def _excerpt(self, place: int, selection: Selection, pipeline: Pipeline) -> Excerpt:
        stream = self._seat().frames.stream(place, pipeline)
        return Excerpt(stream, selection, pipeline, self._frames.index.box)

    @property
    def functions(self) -> "StreamField":
        """What answers `field`. It reads tiles as it needs them, so keep this stream open."""
        return self._seat().functions()

    def field(self, positions: "ArrayLike", view: "ArrayLike | None" = None) -> Cloud:
        """A cloud with the attributes that LVAC coded, at any n x 3 positions.

        With a `view`, one direction or one for each position, splats also get the red, green and
        blue that are seen looking that way.
        """
        with naming(self._given):
            return self.functions.cloud_at(positions, view)

    def close(self) -> None:
        self._is_closed = True
        for seat in [*self._seats]:
            if seat.process == os.getpid():
                seat.close()
        self._local = threading.local()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


@overload
def open(
    source: StrPath | Data,
    mode: Literal["r"] = "r",
    *,
    threads: int | None = None,
    salvage: bool = False,
) -> Opened: ...
@overload
def open(
    source: StrPath, mode: Literal["w", "a"], *, force: bool = False, **settings: Any
) -> Recorder: ...
def open(source: Any, mode: str = "r", **options: Any) -> Opened | Recorder:
    """Open a .pnc file, or a stream's bytes, without decoding it yet.

    Mode "w" starts a recording and "a" goes on with one, with the settings of `encode`.
    """
    if mode == "r":
        return Opened(source, **{"threads": None, "salvage": False, **options})
    if mode not in ("w", "a"):
        raise SettingsError(f"mode must be 'r', 'w' or 'a', not {mode!r}")
    force = options.pop("force", False)
    return Recorder(Path(source), Settings.parse(**options), mode == "a", force)
