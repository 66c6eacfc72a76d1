"""Single zstd frames inside a stream."""

import zstandard

from puncta.stream.wire import damaged

SMALL_BYTES = 1 << 16

Dictionary = zstandard.ZstdCompressionDict


def pack(data: bytes) -> bytes:
    """For side information, which is worth the slowest level only while it is small."""
    return zstandard.compress(data, 19 if len(data) < SMALL_BYTES else 6)


def unpack(payload: bytes | memoryview, size: int, words: Dictionary | None = None) -> bytes:
    """The `size` bytes that one frame holds."""
    try:
        if zstandard.frame_content_size(payload) == size:
            return zstandard.ZstdDecompressor(words).decompress(payload)
    except zstandard.ZstdError:
        pass
    raise damaged("a zstd frame does not hold what it should")
