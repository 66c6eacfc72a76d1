"""A sequence that grows frame by frame, and keeps each finished frame whatever happens later."""

from contextlib import suppress
from dataclasses import replace
from typing import BinaryIO

from puncta.codec.comparison import compare
from puncta.codec.frame_encoder import Frame, FrameEncoder
from puncta.codec.frames import Frames, open_frames
from puncta.codec.names import FrameNames
from puncta.codec.pipeline import Pipeline
from puncta.codec.salvage import salvaged
from puncta.codec.sequence_encoder import enter, naming, opening_for
from puncta.codec.settings import Settings
from puncta.codec.sources import FileSource, Source
from puncta.errors import SettingsError, StreamError
from puncta.stream.envelope import Opening, close, size_of
from puncta.stream.index import Extent, FrameIndex
from puncta.stream.parts import FrameHead
from puncta.stream.salvage import parts_in


class Recording:
    def __init__(self, file: BinaryIO, settings: Settings, pipeline: Pipeline) -> None:
        """`file` is empty, or a sequence to go on with. It must be open for reading too."""
        self._file, self._settings, self._pipeline = file, settings, pipeline
        self._opening, self._encoder = opening_for(settings), FrameEncoder(settings)
        self._names, self.index = FrameNames(), FrameIndex()
        self._has_unknown_box = False
        self._end = len(start := self._opening.pack())
        if file.read(1):
            self._resume()
        else:
            file.write(start)
            file.flush()
        own_model = settings.model.data if settings.model else b""
        self._follower = Frames(file, self.index, own_model, is_growing=True)

    def _resume(self) -> None:
        if (found := Opening.read(self._file)).body is not self._opening.body:
            raise SettingsError("it holds one cloud, and only a sequence can be added to")
        if found != self._opening:
            raise SettingsError("it was begun with another model")
        try:
            frames = open_frames(self._file)
        except StreamError:
            frames = salvaged(self._file)
        entries = [entry for entry in frames.index.frames if entry.number not in frames.partial]
        ends = [self._end, *(entry.extent.end for entry in entries)]
        # Only the frame that was being written may be cut away.
        rest = parts_in(self._file, Extent(ends[-1], size_of(self._file)))
        later = any(isinstance(p.head, FrameHead) and p.offset > ends[-1] for p in rest)
        if later or ends[:-1] != [entry.extent.offset for entry in entries]:
            raise StreamError("it is damaged before its end: decode --salvage reads what is left")
        self.index, self._end = FrameIndex(entries, frames.index.box), ends[-1]
        self._has_unknown_box = bool(entries) and not frames.index.box
        for place in range(len(entries)):
            self._names.claim(frames.opened(place).name)

    def add(self, source: Source, name: str = "") -> None:
        """A frame that fails leaves no trace."""
        frames, file, box = self.index.frames, self._file, self.index.box
        frame = Frame(number := len(frames), self._names.claim(name) if name else "", source)
        try:
            self._cut_back()
            with naming(frame):
                added = self._encoder.add(frame, file, self._pipeline, is_last=False)
            end = enter(self.index, added, self._end)
            file.flush()
            if self._settings.verify:
                compare(self._follower.stream(number, self._pipeline), source, self._pipeline)
            if isinstance(source, FileSource):
                source.check_unchanged()
        except BaseException:
            del frames[number:]
            self.index.box = box
            self._encoder.forget()
            self._follower = self._follower.reading(file)
            self._names.release(frame.name)
            with suppress(OSError):
                self._cut_back()  # or a salvage would take it for a finished one
            raise
        self._end = end

    def _cut_back(self) -> None:
        self._file.seek(self._end)
        self._file.truncate()

    def finish(self) -> None:
        self._cut_back()
        index = replace(self.index, box=()) if self._has_unknown_box else self.index
        close(self._file, self._opening, index.pack())
