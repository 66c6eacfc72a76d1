"""What follows the records in a file, such as faces, as zstd frames of bounded size."""

from collections.abc import Iterable, Iterator, Sequence

from puncta.codec import fallback
from puncta.codec.header import unpack_at_most
from puncta.codec.past import MOST_TAIL_BLOCKS
from puncta.codec.pipeline import Pipeline
from puncta.stream.container import Container, ContentHash, TileWriter
from puncta.stream.parts import TailBlock
from puncta.stream.wire import damaged

BLOCK_BYTES = 8 << 20


def write_tail(
    writer: TileWriter, pieces: Iterable[bytes], pipeline: Pipeline, before: Sequence[bytes]
) -> tuple[list[bytes], bool]:
    """Gives the first blocks, and whether any is one of those of the frame `before`."""

    def pack(numbered: tuple[int, tuple[bytes, bool]]) -> tuple[TailBlock, bytes]:
        number, (data, is_last) = numbered
        frame = b"" if data in before[number : number + 1] else fallback.strong().compress(data)
        return TailBlock(number, is_last, ContentHash(data).digest(), frame), data

    kept, repeats = [], False
    for block, data in pipeline.map(pack, enumerate(_blocks(pieces))):
        writer.add_tail_block(block)
        kept += [data] * (block.number < MOST_TAIL_BLOCKS)
        repeats |= not block.frame
    return kept, repeats


def read_tail(container: Container, before: Sequence[bytes]) -> Iterator[bytes]:
    for number in range(len(container.index.tail)):
        block = container.tail_block(number)
        is_repeated = not block.frame and number < len(before)
        data = before[number] if is_repeated else unpack_at_most(block.frame, BLOCK_BYTES)
        if ContentHash(data).digest() != block.content_hash:
            raise damaged(f"tail block {number} decodes to the wrong content")
        yield data


def _blocks(pieces: Iterable[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Each, and whether it is the last. How a reader happened to cut does not matter."""
    waiting = bytearray()
    for piece in pieces:
        waiting += piece
        while len(waiting) > BLOCK_BYTES:
            yield bytes(waiting[:BLOCK_BYTES]), False
            del waiting[:BLOCK_BYTES]
    if waiting:
        yield bytes(waiting), True
