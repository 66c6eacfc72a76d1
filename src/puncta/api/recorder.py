"""A sequence that is written to its file as the frames arrive."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Lock
from typing import Self

from puncta import formats
from puncta.api.inputs import cloud_source, naming
from puncta.cloud import Cloud
from puncta.codec.names import plain_name
from puncta.codec.output import blaming_disk, growing_file
from puncta.codec.pipeline import Pipeline
from puncta.codec.recording import Recording
from puncta.codec.settings import Settings
from puncta.codec.sources import FileSource, Source
from puncta.errors import FormatError, SettingsError
from puncta.formats.source import StrPath


class Recorder:
    """Each frame is on the disk when `append` returns, and `close` adds the index."""

    def __init__(self, path: Path, settings: Settings, goes_on: bool, force: bool) -> None:
        if settings.bpp or settings.scheduler:
            raise SettingsError(
                f"{path}: bpp and scheduler need all the frames at once: give them to puncta.write"
            )
        self._path, self._lock = path, Lock()
        with ExitStack() as stack, naming(path), blaming_disk(path):
            self._file = stack.enter_context(growing_file(path, goes_on, force))
            pipeline = stack.enter_context(Pipeline(settings.threads))
            self._recording = Recording(self._file, settings, pipeline)
            self._stack = stack.pop_all()

    def append(self, frame: Cloud | StrPath, name: str | None = None) -> None:
        """Add a cloud, or a file's. `name` is what `decode` calls it, but for the suffix."""
        source: Source
        if isinstance(frame, str | os.PathLike):
            source, name = FileSource(Path(frame)), name or Path(frame).name
        else:
            source = cloud_source(frame)
        with suppress(FormatError):
            if name and formats.format_of(name):
                name = plain_name(Path(name.replace("/", "_"))).stem
        with self._lock, naming(self._path), blaming_disk(self._path):
            if self._file.closed:
                raise SettingsError("it has been closed")
            self._recording.add(source, name or "")
            os.fsync(self._file.fileno())

    def __len__(self) -> int:
        return len(self._recording.index.frames)

    def close(self) -> None:
        with self._lock, blaming_disk(self._path), self._stack:
            if not self._file.closed:
                self._recording.finish()
                self._file.flush()
                os.fsync(self._file.fileno())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
