"""What follows the records in a file, such as faces, as zstd frames of bounded size."""

from collections.abc import Iterable, Iterator

from puncta.codec import fallback
from puncta.codec.header import unpack_at_most
from puncta.codec.pipeline import Pipeline
from puncta.stream.container import Container, ContentHash, TileWriter
from puncta.stream.wire import damaged

BLOCK_BYTES = 8 << 20


def write_tail(writer: TileWriter, pieces: Iterable[bytes], pipeline: Pipeline) -> None:
    for frame, content_hash in pipeline.map(_pack, _blocks(pieces)):
        writer.add_tail_block(frame, content_hash)


def read_tail(container: Container) -> Iterator[bytes]:
    for number, entry in enumerate(container.index.tail):
        data = unpack_at_most(container.tail_frame(number), BLOCK_BYTES)
        if ContentHash(data).digest() != entry.content_hash:
            raise damaged(f"tail block {number} decodes to the wrong content")
        yield data


def _pack(data: bytes) -> tuple[bytes, bytes]:
    return fallback.strong().compress(data), ContentHash(data).digest()


def _blocks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Cut anew, so that the stream does not depend on how a reader happened to cut."""
    waiting = bytearray()
    for piece in pieces:
        waiting += piece
        while len(waiting) >= BLOCK_BYTES:
            yield bytes(waiting[:BLOCK_BYTES])
            del waiting[:BLOCK_BYTES]
    if waiting:
        yield bytes(waiting)
