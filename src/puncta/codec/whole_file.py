"""The rival of the tiles: the source file's own bytes through zstd, kept if that is smaller."""

from typing import NamedTuple

from puncta.codec import fallback
from puncta.codec.header import WholeFileHeader
from puncta.codec.pipeline import Pipeline
from puncta.codec.sources import Source
from puncta.formats.source import blocks_of
from puncta.stream.container import ContentHash, whole_file_stream

TINY_BYTES = 2048
ONE_CALL_BYTES = 32 << 20
KEPT_SAMPLES = 8


class Survey(NamedTuple):
    size: int
    quick_size: int
    stretch: bytes
    sample: bytes


class Packed(NamedTuple):
    header: WholeFileHeader
    frame: bytes


def is_tiny(source: Source) -> bool:
    """Whether a header and an index would eat what the models save."""
    with source.open_content() as content:
        return len(content.read(TINY_BYTES + 1)) <= TINY_BYTES


def survey(source: Source, pipeline: Pipeline) -> Survey:
    """One quick pass over the content, meant to run while the tiles are coded."""
    compressor = fallback.quick().compressobj()
    size = quick_size = 0
    stretch, samples, stride = [], [], 1
    with source.open_content() as content:
        for number, data in enumerate(blocks_of(content)):
            if pipeline.closed.is_set():
                break
            if number % stride == 0:
                samples.append(fallback.sample_of(data))
            if len(samples) > KEPT_SAMPLES:  # the size is not known ahead: thin out on the way
                samples, stride = samples[::2], stride * 2
            if size < fallback.STRETCH_BYTES:
                stretch.append(data)
            size += len(data)
            quick_size += len(compressor.compress(data))
    quick_size += len(compressor.flush())
    return Survey(size, quick_size, b"".join(stretch), fallback.sample_of(b"".join(samples)))


def if_smaller(source: Source, found: Survey, size_to_beat: int, stamp: bytes) -> Packed | None:
    is_small = found.size <= fallback.SAMPLE_BYTES
    if is_small or fallback.may_win(found.quick_size, found.stretch, found.sample, size_to_beat):
        whole = packed(source, found.size)
        if len(whole_file_stream(whole.header.describe(), whole.frame, stamp)) < size_to_beat:
            return whole
    return None


def packed(source: Source, size: int = 0) -> Packed:
    """`size` is the content's. Without it, the content is held in memory."""
    content_hash = ContentHash()
    with source.open_content() as content:
        # One call matches other users of zstd to the byte; pieces keep the memory bounded.
        if size <= ONE_CALL_BYTES:
            data = content.read()
            content_hash.update(data)
            size, frame = len(data), fallback.strong().compress(data)
        else:
            compressor, pieces = fallback.strong().compressobj(size), []
            for data in blocks_of(content):
                content_hash.update(data)
                pieces.append(compressor.compress(data))
            frame = b"".join([*pieces, compressor.flush()])
    return Packed(
        WholeFileHeader(source.suffix, size, content_hash.digest(), source.columns), frame
    )
