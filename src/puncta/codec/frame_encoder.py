"""Codes a sequence's frames in turn, each from the one before where that pays."""

from contextlib import ExitStack
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, cast

from puncta.codec.encoder import CloudEncoder, Written
from puncta.codec.header import TilesHeader, squeezed
from puncta.codec.pipeline import Pipeline
from puncta.codec.rate import Plan
from puncta.codec.settings import Settings
from puncta.codec.sources import Source
from puncta.codec.tile_coder import Link, Trail
from puncta.codec.usual_words import WORDS
from puncta.formats.source import blocks_between, scratch
from puncta.stream.envelope import Body, Closing, Opening, size_of
from puncta.stream.index import Box, Extent
from puncta.stream.parts import FrameHead, Role, marked
from puncta.stream.wire import text

if TYPE_CHECKING:
    from puncta.attributes.lossy import Summary

DOUBTFUL = 0.99  # of the last rate of a frame alone: a predicted frame over it is tried alone too


class Frame(NamedTuple):
    number: int
    name: str
    """That of its file without the suffix, or empty."""
    source: Source


class Added(NamedTuple):
    size: int
    is_key: bool
    points: int
    box: Box
    summaries: "list[Summary]"


class Draft(NamedTuple):
    """A frame as a stream of its own, whose body is then moved into the sequence."""

    file: BinaryIO
    body: Extent
    written: Written
    encoder: CloudEncoder


class FrameEncoder:
    def __init__(self, settings: Settings, plan: Plan | None = None) -> None:
        self._settings, self._plan = settings, plan
        self.forget()

    def forget(self) -> None:
        """Makes the next frame a key frame."""
        self._trail: Trail | None = None
        self._description, self._bytes_alone = WORDS, 0.0

    def add(self, frame: Frame, file: BinaryIO, pipeline: Pipeline, is_last: bool) -> Added:
        """Appends it to `file`."""
        is_kept = not is_last and (frame.number + 1) % self._settings.key_interval > 0
        with ExitStack() as stack:

            def drafted(before: Trail | None) -> Draft:
                own, link = (
                    cast(BinaryIO, stack.enter_context(scratch())),
                    Link(before, is_kept, self._plan),
                )
                encoder = CloudEncoder(frame.source, own, self._settings, pipeline, link=link)
                written = encoder.write()
                is_tiled, start = Opening.read(own).body is Body.TILES, own.tell()
                end = Closing.read(own).offset if is_tiled else size_of(own)
                return Draft(own, Extent(start, end), written, encoder)

            draft = drafted(self._trail)
            points = draft.encoder.points
            alone = None if draft.written.is_predicted else draft
            if not alone and draft.body.size > DOUBTFUL * self._bytes_alone * points:
                alone = drafted(None)
                draft = min(alone, draft, key=lambda each: each.body.size)
            if alone:
                self._bytes_alone = alone.body.size / max(points, 1)

            header, box, trail, is_predicted = draft.written
            role = Role.KEY if isinstance(header, TilesHeader) else Role.WHOLE_FILE
            description = text(frame.name) + header.describe()
            packed = squeezed(description, self._description if is_predicted else WORDS)
            head = FrameHead(
                frame.number, Role.PREDICTED if is_predicted else role, draft.body.size, packed
            )
            size = file.write(marked(head)) + draft.body.size
            file.writelines(blocks_between(draft.file, *draft.body))
        self._trail, self._description = trail, description
        return Added(size, not is_predicted, points, box, draft.encoder.coder.summaries)
