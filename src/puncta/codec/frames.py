"""Any stream as frames, each decoded from its key frame on. A single cloud is one frame."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import BinaryIO, Self

from puncta.codec.decoder import Stream, TiledStream, WholeFileStream, open_stream
from puncta.codec.header import TilesHeader, WholeFileHeader, unpack_model, unsqueezed
from puncta.codec.pipeline import Pipeline
from puncta.codec.usual_words import WORDS
from puncta.errors import FormatError, SettingsError, StreamError, blaming
from puncta.stream.container import Container, read_head
from puncta.stream.envelope import Body, Closing, Opening
from puncta.stream.index import Extent, FrameEntry, FrameIndex, Index, Listing
from puncta.stream.parts import FrameHead, Role, parts_between
from puncta.stream.wire import Cursor, damaged


@dataclass
class Frames:
    """Frames are known by their place in `index`, which after a salvage is not their number."""

    file: BinaryIO
    index: FrameIndex
    own_model: bytes = b""
    is_sequence: bool = True
    is_growing: bool = False
    partial: dict[int, Index] = field(default_factory=dict)
    """What is left of damaged frames, by number."""
    lost: list[str] = field(default_factory=list)
    opening: Opening | None = None
    """Of a single cloud that was salvaged."""
    is_salvaged: bool = False
    written: int = 0
    """How many frames there were, if a salvage found the index."""

    def __post_init__(self) -> None:
        self._described: tuple[int, bytes] = -1, WORDS
        self._played: tuple[int, Stream | None] = -1, None

    def __len__(self) -> int:
        return len(self.index.frames)

    def reading(self, file: BinaryIO) -> Self:
        """The same frames for another thread, which has its own `file`."""
        return replace(self, file=file)

    def drop_last(self) -> None:
        self.partial.pop(self.index.frames.pop().number, None)
        self.__post_init__()

    def naming(self, place: int) -> AbstractContextManager[None]:
        if not self.is_sequence:
            return nullcontext()
        name = f"frame {self.index.frames[place].number}"
        return blaming(name, FormatError, SettingsError, StreamError)

    def groups(self, places: Iterable[int]) -> list[list[int]]:
        """The places in order, cut where decoding could as well start afresh."""
        groups: list[list[int]] = []
        last = -1
        for place in sorted(places):
            if not groups or self._route(place, last).start != last + 1 or self._is_key(last + 1):
                groups.append([])
            groups[-1].append(last := place)
        return groups

    def stream(self, place: int, pipeline: Pipeline) -> Stream:
        """Ready to decode. Going on from the frame that was asked for last costs nothing extra."""
        known, stream = self._played
        if known == place and isinstance(stream, TiledStream) and self.is_sequence:
            return stream
        for at in self._route(place, known):
            following = self.opened(at)
            if not self._is_key(at) and isinstance(stream, TiledStream):
                with self.naming(at - 1):
                    following.before = stream.past(pipeline.reporting())
            self._played = at, (stream := following)
        assert stream
        return stream

    def played(self, pipeline: Pipeline) -> Iterator[tuple[int, Stream, Pipeline]]:
        """Each place and its stream. A sequence counts frames, so its pipeline is quiet."""
        own = pipeline.reporting() if self.is_sequence else pipeline
        for place in range(len(self)):
            yield place, self.stream(place, own), own
            if self.is_sequence:
                pipeline.progress(place + 1, len(self))

    def opened(self, place: int) -> Stream:
        """Enough for its name and its sizes."""
        entry = self.index.frames[place]
        left = self.partial.get(entry.number)
        if not self.is_sequence:
            stream = open_stream(self.file, self.opening, left)
        else:
            for at in self._route(place, self._described[0]):
                with self.naming(at):
                    head, body = self._describe(at)
            with self.naming(place):
                stream = self._stream_of(head, body, entry, left)
            is_followed = self.is_growing if place + 1 == len(self) else not self._is_key(place + 1)
            stream.number, stream.is_kept = entry.number, is_followed
        stream.lost = self.lost if self.is_salvaged else None
        return stream

    def _is_key(self, place: int) -> bool:
        return self.index.frames[place].is_key

    def _route(self, place: int, known: int) -> range:
        """The frames to go through, given the one at `known`."""
        start = place
        while not self._is_key(start) and start - 1 != known:
            start -= 1
        return range(start, place + 1)

    def _describe(self, place: int) -> tuple[FrameHead, Extent]:
        number, is_key, extent = self.index.frames[place]
        head = read_head(self.file, extent, FrameHead, "its head")
        if (head.number, head.role is not Role.PREDICTED) != (number, is_key):
            raise damaged("its head is not what the index says")
        like = WORDS if is_key else self._described[1]
        self._described = place, unsqueezed(head.description, like)
        return head, Extent(extent.end - head.size, extent.end)

    def _stream_of(
        self, head: FrameHead, body: Extent, entry: FrameEntry, left: Index | None
    ) -> Stream:
        cursor = Cursor.over(self._described[1], "its description")
        name, size = cursor.text(), entry.extent.size
        stream: Stream
        if head.role is Role.WHOLE_FILE:
            container = Container(self.file, Index(), size)
            stream = WholeFileStream(container, WholeFileHeader.read(cursor), body)
        else:
            index = left or Index.of(parts_between(self.file, *body, "a tile"))
            header = TilesHeader.read(cursor, self.own_model)
            stream = TiledStream(Container(self.file, index, size), header, left is not None)
        stream.name = name
        return stream


def single(file: BinaryIO) -> Frames:
    return Frames(file, FrameIndex([FrameEntry(0, True, Extent(0, 0))]), is_sequence=False)


def open_frames(file: BinaryIO) -> Frames:
    opening = Opening.read(file)
    if opening.body is not Body.SEQUENCE:
        return single(file)
    start = file.tell()
    index = FrameIndex.unpack(Listing(Closing.read(file), start))
    return Frames(file, index, unpack_model(opening.header))
