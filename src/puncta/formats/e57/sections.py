"""E57's binary sections: blobs, and vectors whose fields are streams of bits, cut into packets."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, NamedTuple, Self

import numpy as np

from puncta.errors import FormatError
from puncta.formats.e57.document import Element
from puncta.formats.e57.pages import Pages, logical, physical
from puncta.formats.source import BLOCK_BYTES

BLOB = struct.Struct("<B7xQ")
VECTOR = struct.Struct("<B7xQQQ")
PACKET = struct.Struct("<BBH")
INDEX = struct.Struct("<BBHHB9xQQ")
IS_INDEX, IS_DATA, IS_EMPTY = range(3)
LONGEST_PACKET = 1 << 16
LOWEST, HIGHEST = -(2**63), 2**63 - 1
WORD = 2**64
GROUP = 8  # so many values fill whole bytes, however wide they are


class Stream(NamedTuple):
    """How a scan stores one field."""

    floats: np.dtype | None
    lowest: int = 0
    highest: int = 0
    scale: float = 1.0
    offset: float = 0.0

    @classmethod
    def of(cls, element: Element) -> Self:
        if element.kind == "Float":
            return cls(
                np.dtype("<f4" if element.attributes.get("precision") == "single" else "<f8")
            )
        if element.kind not in ("Integer", "ScaledInteger"):
            raise FormatError(f"the field {element.name!r} holds {element.kind!r}, not numbers")
        ends = element.number(int, "minimum", LOWEST), element.number(int, "maximum", HIGHEST)
        scale, offset = element.number(float, "scale", 1.0), element.number(float, "offset", 0.0)
        if not (LOWEST <= ends[0] <= ends[1] <= HIGHEST and scale and np.isfinite(scale + offset)):
            raise FormatError(f"the field {element.name!r} has an impossible range or scale")
        return cls(None, *ends, scale, offset)

    @property
    def bits(self) -> int:
        return (
            self.floats.itemsize * 8 if self.floats else (self.highest - self.lowest).bit_length()
        )

    @property
    def _word(self) -> np.dtype:
        return np.min_scalar_type((1 << self.bits) - 1).newbyteorder("<")

    def unpack(self, data: bytes | bytearray, count: int) -> np.ndarray:
        if self.floats:
            return np.frombuffer(data, self.floats, count)
        bits = np.zeros((count, self._word.itemsize * 8), np.uint8)
        used = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
        bits[:, : self.bits] = used[: count * self.bits].reshape(count, self.bits)
        above = np.packbits(bits, bitorder="little").view(self._word)
        return (above + np.uint64(self.lowest % WORD)).view(np.int64)

    def pack(self, values: np.ndarray) -> bytes:
        if self.floats:
            return values.astype(self.floats).tobytes()
        above = values.astype(np.int64).view(np.uint64) - np.uint64(self.lowest % WORD)
        bits = np.unpackbits(above.astype(self._word).view(np.uint8), bitorder="little")
        return np.packbits(
            bits.reshape(len(values), -1)[:, : self.bits], bitorder="little"
        ).tobytes()


def _start_of(element: Element) -> int:
    return logical(element.number(int, "fileOffset", -1))


def blob_in(pages: Pages, element: Element) -> Iterator[bytes]:
    return pages.blocks(_start_of(element) + BLOB.size, element.number(int, "length", 0))


def packets_in(pages: Pages, vector: Element) -> Iterator[bytes]:
    """Those that hold data."""
    if not vector.number(int, "recordCount", 0):
        return
    kind, size, first, _ = VECTOR.unpack(pages.read(start := _start_of(vector), VECTOR.size))
    if kind != 1:
        raise FormatError(f"damaged: {vector.name!r} does not point at a vector's section")
    place = logical(first)
    while first and place < start + size:
        kind, _, last = PACKET.unpack(pages.read(place, PACKET.size))
        if kind > IS_EMPTY or last < PACKET.size - 1:
            raise FormatError(f"a packet of {vector.name!r} is damaged")
        if kind == IS_DATA:
            yield pages.read(place, last + 1)
        place += last + 1


def columns_in(
    packets: Iterator[bytes], streams: Sequence[Stream], count: int
) -> Iterator[list[np.ndarray]]:
    """The values of each stream, for a run of records at a time."""
    waiting, widths = [bytearray() for _ in streams], [stream.bits for stream in streams]
    sizes = struct.Struct(f"<{PACKET.size}x{len(streams) + 1}H")
    step = GROUP * (BLOCK_BYTES // (64 * len(streams)) + 1)
    for done in range(0, count, step):
        wanted = min(step, count - done)
        needed = [-(-wanted * bits // 8) for bits in widths]
        while any(len(data) < size for data, size in zip(waiting, needed, strict=True)):
            if (packet := next(packets, None)) is None:
                raise FormatError(f"cut short: a scan lacks some of its {count:,} points")
            number, *lengths = sizes.unpack_from(packet.ljust(sizes.size))
            if number != len(streams) or (place := sizes.size) + sum(lengths) > len(packet):
                raise FormatError("a packet of points is damaged")
            for data, length in zip(waiting, lengths, strict=True):
                data += packet[place : (place := place + length)]
        parts = list(zip(streams, waiting, needed, strict=True))
        yield [stream.unpack(data[:size], wanted) for stream, data, size in parts]
        for _, data, size in parts:
            del data[:size]


def records_a_packet(streams: Sequence[Stream]) -> int:
    room = LONGEST_PACKET - PACKET.size - 2 * (len(streams) + 1)
    if (groups := room // max(sum(stream.bits for stream in streams), 1)) < 1:
        raise FormatError(f"an E57 packet cannot hold points of {len(streams):,} fields")
    return groups * GROUP


def packet_of(buffers: Sequence[bytes]) -> bytes:
    body = struct.pack(f"<{len(buffers) + 1}H", len(buffers), *map(len, buffers))
    body += b"".join(buffers)
    body += bytes(-len(body) % 4)
    return PACKET.pack(IS_DATA, 0, PACKET.size + len(body) - 1) + body


def write_blob(draft: IO[bytes], blocks: Iterable[bytes], size: int) -> int:
    """This and `write_vector` give the section's physical place."""
    start, padding = draft.tell(), bytes(-size % 4)
    draft.write(BLOB.pack(0, BLOB.size + size + len(padding)))
    draft.writelines(blocks)
    draft.write(padding)
    return physical(start)


def write_vector(draft: IO[bytes], packets: Iterable[bytes]) -> int:
    start = draft.tell()
    first = physical(start + draft.write(bytes(VECTOR.size)))
    draft.writelines(packets)
    if draft.tell() == start + VECTOR.size:
        draft.write(packet_of([]))
    index = physical(draft.tell())
    draft.write(INDEX.pack(IS_INDEX, 0, INDEX.size - 1, 1, 0, 0, first))
    end = draft.tell()
    draft.seek(start)
    draft.write(VECTOR.pack(1, end - start, first, index))
    draft.seek(end)
    return physical(start)
