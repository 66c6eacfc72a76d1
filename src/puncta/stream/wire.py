"""Numbers, strings and checksummed blocks, as the container writes and reads them."""

import io
import struct
import zlib
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import BinaryIO, TypeVar

from puncta.errors import StreamError

Item = TypeVar("Item")
Member = TypeVar("Member", bound=IntEnum)

CHECK_BYTES = 4
MAX_VARINT_BYTES = 9
WHOLE_FORMS = 2  # the first form of reals that is whole
SINGLES = 1e-37, 1e38  # sizes that a float32 holds, clear of denormals


def damaged(what: str) -> StreamError:
    return StreamError(f"the stream is damaged: {what}")


def varint(number: int) -> bytes:
    digits = bytearray()
    while number >= 0x80:
        digits.append(number & 0x7F | 0x80)
        number >>= 7
    digits.append(number)
    return bytes(digits)


def folded(number: int) -> int:
    """0, -1, 1, -2, ... as 0, 1, 2, 3, ..."""
    return 2 * abs(number) - (number < 0)


def unfolded(number: int) -> int:
    return number >> 1 ^ -(number & 1)


def signed(number: int) -> bytes:
    return varint(folded(number))


def blob(data: bytes) -> bytes:
    return varint(len(data)) + data


def text(string: str) -> bytes:
    # Field names come from files in any encoding: surrogates carry their bytes through.
    return blob(string.encode(errors="surrogateescape"))


def listed(items: Iterable[bytes]) -> bytes:
    packed = list(items)
    return varint(len(packed)) + b"".join(packed)


def floats(values: Sequence[float]) -> bytes:
    return struct.pack(f"<{len(values)}d", *values)


def reals(values: Sequence[float]) -> bytes:
    """Floats in the first form that holds them all: packed whole numbers, `float32`, `float64`."""
    if all(abs(value) < 2**31 and value % 1 == 0 for value in values):
        is_signed = min(values) < 0
        numbers = [folded(int(value)) if is_signed else int(value) for value in values]
        width = max(numbers).bit_length()
        bits = sum(number << place * width for place, number in enumerate(numbers))
        form = varint(WHOLE_FORMS + 2 * width + int(is_signed))
        return form + bits.to_bytes((len(values) * width + 7) // 8, "little")
    if all(value == 0 or SINGLES[0] < abs(value) < SINGLES[1] for value in values):
        singles = struct.pack(f"<{len(values)}f", *values)
        if list(struct.unpack(f"<{len(values)}f", singles)) == list(values):
            return varint(0) + singles
    return varint(1) + floats(values)


def check(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(CHECK_BYTES, "little")


def block(data: bytes) -> bytes:
    sized = blob(data)
    return sized + check(sized)


class Cursor:
    """Reads one named part of a stream, and never asks for more bytes than the file holds."""

    def __init__(self, file: BinaryIO, part: str) -> None:
        self._file = file
        self.part = part
        start = file.tell()
        self._end = file.seek(0, io.SEEK_END)
        file.seek(start)

    @classmethod
    def over(cls, data: bytes, part: str) -> "Cursor":
        return cls(io.BytesIO(data), part)

    @property
    def remaining(self) -> int:
        return self._end - self._file.tell()

    def take(self, size: int) -> bytes:
        if size > self.remaining:
            raise damaged(f"{self.part} is cut short")
        return self._file.read(size)

    def varint(self, most: int = 2**63) -> int:
        number = 0
        for place in range(MAX_VARINT_BYTES):
            (digit,) = self.take(1)
            number |= (digit & 0x7F) << 7 * place
            if digit < 0x80:
                # A padded number is refused, so that each value has one spelling to checksum.
                if number <= most and (digit or not place):
                    return number
                break
        raise damaged(f"a number in {self.part} is out of range")

    def signed(self, most: int = 2**63) -> int:
        """`most` bounds the number as stored, which is about twice its size."""
        return unfolded(self.varint(most))

    def member(self, enum: type[Member]) -> Member:
        number = self.varint()
        if number not in list(enum):
            raise StreamError(
                f"{self.part} names {enum.__name__.lower()} {number}, which this release does "
                "not know: upgrade puncta"
            )
        return enum(number)

    def blob(self) -> bytes:
        return self.take(self.varint())

    def text(self) -> str:
        return self.blob().decode(errors="surrogateescape")

    def listed(self, read_item: Callable[[], Item]) -> tuple[Item, ...]:
        return tuple(read_item() for _ in range(self.varint(most=self.remaining)))

    def floats(self, count: int) -> tuple[float, ...]:
        return struct.unpack(f"<{count}d", self.take(8 * count))

    def reals(self, count: int) -> tuple[float, ...]:
        if (form := self.varint(most=WHOLE_FORMS + 2 * 32 + 1)) < WHOLE_FORMS:
            return self.floats(count) if form else struct.unpack(f"<{count}f", self.take(4 * count))
        width, is_signed = divmod(form - WHOLE_FORMS, 2)
        bits = int.from_bytes(self.take((count * width + 7) // 8), "little")
        numbers = (bits >> place * width & (1 << width) - 1 for place in range(count))
        return tuple(float(unfolded(each) if is_signed else each) for each in numbers)

    def confirm(self, data: bytes) -> None:
        """Read the checksum that follows `data`."""
        if self.take(CHECK_BYTES) != check(data):
            raise damaged(f"the checksum of {self.part} is wrong")

    def block(self) -> bytes:
        data = self.blob()
        self.confirm(blob(data))
        return data

    def inside_block(self) -> "Cursor":
        return Cursor.over(self.block(), self.part)

    def finish(self) -> None:
        if self.remaining:
            raise damaged(f"{self.part} has bytes left over")
