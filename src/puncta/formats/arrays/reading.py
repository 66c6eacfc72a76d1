"""Opens a .npy file, or a .npz archive of them."""

import io
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import IO

import numpy as np

from puncta.cloud import packed
from puncta.errors import FormatError
from puncta.formats.arrays.members import Member, layout_for, parts_of
from puncta.formats.arrays.npy import Array, Part
from puncta.formats.columns import MOST_FIELDS, check_record_size
from puncta.formats.reader import Reader
from puncta.formats.source import BLOCK_BYTES, Source, blocks_between, blocks_of, check_expansion

ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError)


def open_reader(source: Source) -> Reader:
    file, is_archive = source.seekable(), source.format == "npz"
    size = file.seek(0, io.SEEK_END)
    members = [Member("", False, size)]
    if is_archive:
        members = _unpacked(file, size, file := source.spool())
    ends = np.cumsum([member.size for member in members]).tolist()
    starts = {m.name: end - m.size for m, end in zip(members, ends, strict=True)}
    arrays = {}
    for member in members:
        file.seek(starts[member.name])
        with suppress(*[FormatError] * is_archive):  # an archive may hold other files too
            arrays[member.name] = Array.read(file)
    parts = parts_of(arrays, source.columns)
    lead, kept = next(iter(parts)), []
    for name, is_deflated, size, _ in members:
        used = len(arrays[name].header) + arrays[name].size if name in parts else 0
        if used > size:
            raise FormatError(f"cut short: too small for an array of {arrays[name].shape}")
        kept.append(Member(name, is_deflated, size - used, parts.get(name)))
    fields = [field for part in parts.values() for field in part.fields]
    check_record_size(sum(kind.itemsize for _, kind in fields))
    dtype, count = packed(np.dtype(fields)), math.prod(parts[lead].grid)
    placed = [(part, starts[name] + len(part.array.header)) for name, part in parts.items()]
    records = Source(_records(file, placed, dtype, count), source.name)
    rests = (blocks_between(file, end - m.size, end) for m, end in zip(kept, ends, strict=True))
    # Padding between a record's fields is not kept.
    is_exact = not is_archive and parts[lead].array.size == count * dtype.itemsize
    layout = layout_for(source.format, kept, lead)
    return Reader(layout, dtype, count, records, chain.from_iterable(rests), byte_exact=is_exact)


def _unpacked(file: IO[bytes], size: int, spool: IO[bytes]) -> list[Member]:
    try:
        with zipfile.ZipFile(file) as archive:
            entries = archive.infolist()
            if len({entry.filename for entry in entries}) < len(entries) or entries[MOST_FIELDS:]:
                raise FormatError(f"the arrays must be at most {MOST_FIELDS:,}, with a name each")
            check_expansion(sum(entry.file_size for entry in entries), size)
            members = []
            for entry in entries:
                is_deflated, start = entry.compress_type == zipfile.ZIP_DEFLATED, spool.tell()
                if entry.header_offset < 0 or (entry.compress_type and not is_deflated):
                    raise FormatError("the archive is damaged, or not compressed as NumPy does it")
                with archive.open(entry) as content:
                    spool.writelines(blocks_of(content))
                members.append(Member(entry.filename, is_deflated, spool.tell() - start))
            return members
    except ZIP_ERRORS as error:
        raise FormatError(f"not a whole zip archive: {error}") from None


def _records(
    file: IO[bytes], parts: list[tuple[Part, int]], dtype: np.dtype, count: int
) -> Iterator[bytes]:
    step = BLOCK_BYTES // dtype.itemsize + 1
    for first in range(0, count, step):
        records = np.empty(min(step, count - first), dtype)
        for part, start in parts:
            part.read_into(records, file, start, first)
        yield records.tobytes()
