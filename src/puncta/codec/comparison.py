"""Checks that a stream gives back its source, less only the loss that the stream records."""

import io
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any, BinaryIO, cast

import numpy as np

from puncta import formats
from puncta.cloud import frame_of
from puncta.codec.buckets import Tiling, tiled
from puncta.codec.decoder import Stream, WholeFileStream
from puncta.codec.pipeline import Pipeline
from puncta.codec.records import drain, names_of, opaque
from puncta.codec.sources import CloudSource, Source
from puncta.errors import StreamError
from puncta.formats.reader import Reader
from puncta.formats.source import blocks_of
from puncta.stream.container import ContentHash


def compare(stream: Stream, source: Source, pipeline: Pipeline) -> None:
    """Raise `StreamError` at the first difference."""
    with source.open_reader() as reader:
        comparison = Comparison(stream, reader)
        runs, tail = comparison.runs(pipeline), comparison.tail()
        is_whole = stream.layout and stream.loss.keeps_all
        if is_whole and reader.byte_exact:
            _compare_written(stream, runs, tail, source)
        elif is_whole and reader.is_text:
            _compare_printed(stream, runs, tail, source, reader)
        drain(runs, tail)


def differs(how: str) -> StreamError:
    return StreamError(f"differs from the original: {how}")


class Comparison:
    """Passes on what a stream decodes to, while holding it against the original."""

    def __init__(self, stream: Stream, original: Reader | CloudSource) -> None:
        self._stream, self._original = stream, original
        self._compare_headers()
        # Faces may name either of two equal points, so on both sides each point stands for the
        # first decoded one that equals it.
        self._renumbers = stream.loss.reordered and formats.refers_to_points(stream.layout)
        self._first_equal = np.zeros((2, stream.count if self._renumbers else 0), np.int64)

    def runs(self, pipeline: Pipeline) -> Iterator[np.ndarray]:
        stream, loss, first = self._stream, self._stream.loss, 0
        with ExitStack() as stack:
            tiling = Tiling(self._original.runs(stream.run_size))
            if loss.reordered:
                tiling = stack.enter_context(tiled(self._original, True, self._renumbers))
            originals = iter(tiling.runs)
            for number, decoded in enumerate(stream.runs(pipeline)):
                run = next(originals, None)
                if run is None or (len(decoded) != len(run) and not loss.moved):
                    raise differs("the points are tiled in another way")
                ours, expected = map(loss.promised, (decoded, loss.apply(run, stream.dtype)))
                if loss.moved:
                    self._compare_moved(ours, expected, number, pipeline)
                elif loss.reordered:
                    self._compare_sets(ours, expected, first)
                else:
                    _compare_in_order(ours, expected, first)
                first += len(run)
                yield decoded
            if any(map(len, originals)):
                raise differs("the points are tiled in another way")
        if tiling.source_rows is not None:
            self._first_equal[1, tiling.source_rows] = self._first_equal[1].copy()

    def _compare_moved(
        self, decoded: np.ndarray, expected: np.ndarray, number: int, pipeline: Pipeline
    ) -> None:
        from puncta.codec.moved_comparison import difference  # loads Numba

        error = self._stream.container.head(number).error
        frame = frame_of(self._stream.layout)
        if how := difference(decoded, expected, error, frame, pipeline.workers):
            raise differs(f"{how}, in tile {number}")

    def tail(self) -> Iterator[bytes]:
        layout = self._stream.layout
        decoded, original = self._stream.tail(), self._original.tail()
        if layout and self._original.layout not in (None, layout):  # lossy geometry untied it
            drain((), original)
        elif self._renumbers and layout:
            decoded = formats.renumber(layout, decoded, self._first_equal[0])
            original = formats.renumber(layout, original, self._first_equal[1])
        decoded_hash = ContentHash()
        for piece in decoded:
            decoded_hash.update(piece)
            yield piece
        if decoded_hash.digest() != _hash_of(original):
            raise differs("in what follows the points")

    def _compare_headers(self) -> None:
        stream, original = self._stream, self._original
        if stream.source_count != original.count:
            raise differs(
                f"it was made from {stream.source_count:,} points, not {original.count:,}"
            )
        ours, theirs = (
            [(name, dtype[name]) for name in names_of(dtype)]
            for dtype in (stream.dtype, original.dtype)
        )
        if ours != [field for field in theirs if field in ours or not stream.loss.fields_dropped]:
            raise differs("in the fields or their types")
        layout = stream.loss.layout_after(original.layout)
        if stream.layout and layout and stream.layout != layout:
            raise differs("in the file's header")

    def _compare_sets(self, decoded: np.ndarray, expected: np.ndarray, first: int) -> None:
        ours, theirs = (
            np.unique(opaque(side), return_index=True, return_inverse=True, return_counts=True)
            for side in (decoded, expected)
        )
        distinct, first_rows, our_places, counts = ours
        their_distinct, _, their_places, their_counts = theirs
        if not (np.array_equal(distinct, their_distinct) and np.array_equal(counts, their_counts)):
            raise differs(f"among points {first:,} to {first + len(decoded) - 1:,}")
        if self._renumbers:
            rows = first + first_rows[np.stack([our_places, their_places])]
            self._first_equal[:, first : first + len(decoded)] = rows


def _compare_in_order(decoded: np.ndarray, expected: np.ndarray, first: int) -> None:
    wrong = opaque(decoded).view(np.uint8) != opaque(expected).view(np.uint8)
    if wrong.any():
        row = int(wrong.argmax()) // decoded.itemsize
        ours, theirs = decoded[row : row + 1], expected[row : row + 1]
        names = [n for n in names_of(decoded.dtype) if ours[n].tobytes() != theirs[n].tobytes()]
        raise differs(f"in {', '.join(names)} of point {first + row:,}")


def _hash_of(pieces: Iterable[bytes]) -> bytes:
    content_hash = ContentHash()
    for piece in pieces:
        content_hash.update(piece)
    return content_hash.digest()


class HashingFile(io.RawIOBase):
    def __init__(self) -> None:
        self.content_hash = ContentHash()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.content_hash.update(data)
        return memoryview(data).nbytes


def _write(
    file: BinaryIO, stream: Stream, runs: Iterable[np.ndarray], tail: Iterable[bytes]
) -> None:
    if isinstance(stream, WholeFileStream):
        shutil.copyfileobj(stream.open_content(), file)
    else:
        format = formats.format_of(f"source{stream.suffix}")
        formats.write(file, format, stream.layout, stream.dtype, stream.count, runs, tail)


def _compare_printed(
    stream: Stream,
    runs: Iterable[np.ndarray],
    tail: Iterable[bytes],
    source: Source,
    reader: Reader | CloudSource,
) -> None:
    from puncta.formats.words import same_words  # loads Arrow

    with tempfile.TemporaryFile() as written, source.open_content() as content:
        _write(written, stream, runs, tail)
        written.seek(0)
        if not same_words(written, content, reader.words_in):
            raise differs("in a number as it is printed")


def _compare_written(
    stream: Stream, runs: Iterable[np.ndarray], tail: Iterable[bytes], source: Source
) -> None:
    """Take in the format's writer too: the promise is about the file, not the records."""
    written = HashingFile()
    _write(cast(BinaryIO, written), stream, runs, tail)
    with source.open_content() as content:
        if written.content_hash.digest() != _hash_of(blocks_of(content)):
            raise differs("in the bytes of the file as it is written")
