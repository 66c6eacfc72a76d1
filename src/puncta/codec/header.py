"""What a stream says of itself before its body."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import zstandard

from puncta import formats
from puncta.cloud import Layout
from puncta.codec import fallback
from puncta.codec.loss import Loss
from puncta.codec.records import names_of
from puncta.codec.usual_words import WORDS
from puncta.errors import FormatError, SettingsError, StreamError
from puncta.nn.models import DIGEST_BYTES, MAX_MODEL_BYTES, Model, Models, shipped
from puncta.stream import zstd
from puncta.stream.parts import HASH_BYTES
from puncta.stream.wire import Cursor, blob, damaged, listed, text, varint

FIELD_TYPES = tuple(
    np.dtype(f"<{code}")
    for code in ("b1", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8")
)
"""A type's place here is its number in the format."""
MAX_POINTS = 1 << 40
ZSTD_MAGIC = zstandard.FRAME_HEADER
MAX_FIELDS = 1 << 14
MAX_RECORD_BYTES = 1 << 20
MAX_DESCRIPTION_BYTES = 32 << 20
MAX_NAME_BYTES = 1 << 10  # of a frame, which is part of its description


class ModelNames(NamedTuple):
    digests: tuple[bytes, ...]
    own: bytes
    """The file of the one model among `digests` that is not shipped, or empty."""

    def load(self) -> Models:
        carried = {model.digest: model for model in map(_parsed, filter(None, [self.own]))}
        return Models(carried.get(digest) or shipped(digest) for digest in self.digests)


_parsed = lru_cache(maxsize=2)(Model.parse)


@dataclass(frozen=True)
class TilesHeader:
    suffix: str
    """That of the source's name, less any `.gz`."""
    count: int
    """Of the source's points."""
    dtype: np.dtype
    layout: Layout | None
    effort: str
    loss: Loss
    models: ModelNames

    def describe(self) -> bytes:
        """All but the own model."""
        layout = self.layout or Layout("", b"")
        description = (
            text(self.suffix)
            + varint(self.count)
            + listed(_pack_field(name, self.dtype[name]) for name in names_of(self.dtype))
            + text(layout.format)
            + blob(layout.head)
            + text(layout.notes)
            + text(self.effort)
            + self.loss.pack()
            + listed(self.models.digests)
        )
        if len(names_of(self.dtype)) > MAX_FIELDS or self.dtype.itemsize > MAX_RECORD_BYTES:
            raise SettingsError(
                f"a point may have at most {MAX_FIELDS} fields and {MAX_RECORD_BYTES} bytes"
            )
        if len(description) > MAX_DESCRIPTION_BYTES - MAX_NAME_BYTES:
            raise SettingsError(f"a header may take at most {MAX_DESCRIPTION_BYTES >> 20} MB")
        return description

    def pack(self) -> bytes:
        return blob(squeezed(self.describe())) + pack_model(self.models.own)

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        header = Cursor.over(data, "the header")
        description = Cursor.over(unsqueezed(header.blob()), header.part)
        return cls.read(description, unpack_model(header.take(header.remaining)))

    @classmethod
    def read(cls, cursor: Cursor, own_model: bytes) -> Self:
        suffix = _read_suffix(cursor)
        count = cursor.varint(MAX_POINTS)
        dtype = _read_dtype(cursor)
        layout = Layout(cursor.text(), cursor.blob(), cursor.text())
        if layout.format not in ("", formats.format_of(f"source{suffix}")):
            raise damaged("the header's format and suffix disagree")
        effort, loss = cursor.text(), Loss.unpack(cursor)
        digests = cursor.listed(lambda: cursor.take(DIGEST_BYTES))
        cursor.finish()
        try:
            parts = layout.format, layout.head, layout.notes
            kept_layout = formats.layout_of(*parts) if layout.format else None
        except FormatError as error:
            raise damaged(f"the source's header cannot be read: {error}") from None
        if kept_layout and not _fits(kept_layout, dtype):
            raise damaged("the header's fields are not those of its source")
        return cls(suffix, count, dtype, kept_layout, effort, loss, ModelNames(digests, own_model))


@dataclass(frozen=True)
class WholeFileHeader:
    suffix: str
    size: int
    content_hash: bytes
    columns: formats.Columns = None
    """As the user named them."""

    def describe(self) -> bytes:
        columns = listed(map(text, self.columns)) if self.columns else b""
        return text(self.suffix) + varint(self.size) + self.content_hash + columns

    @classmethod
    def read(cls, header: Cursor) -> Self:
        parts = _read_suffix(header), header.varint(), header.take(HASH_BYTES)
        columns = tuple(header.listed(header.text)) if header.remaining else None
        header.finish()
        if columns and not all(columns):
            raise damaged("the header has a column with no name")
        return cls(*parts, columns)


def squeezed(description: bytes, like: bytes = WORDS) -> bytes:
    """Through zstd, which may copy from a description that is `like` it."""
    compressor = zstandard.ZstdCompressor(fallback.LEVEL, _dictionary(like))
    return compressor.compress(description).removeprefix(ZSTD_MAGIC)


def unsqueezed(data: bytes, like: bytes = WORDS) -> bytes:
    return unpack_at_most(ZSTD_MAGIC + data, MAX_DESCRIPTION_BYTES, _dictionary(like))


def _dictionary(words: bytes) -> zstd.Dictionary:
    return zstd.Dictionary(words, zstandard.DICT_TYPE_RAWCONTENT)


def pack_model(model: bytes) -> bytes:
    return model and fallback.quick().compress(model)


def unpack_model(frame: bytes) -> bytes:
    return frame and unpack_at_most(frame, MAX_MODEL_BYTES)


def unpack_at_most(frame: bytes, most: int, words: zstd.Dictionary | None = None) -> bytes:
    """The content of a zstd frame that states a size of up to `most` bytes."""
    try:
        size = zstandard.frame_content_size(frame)
    except zstandard.ZstdError:
        size = -1
    if not 0 <= size <= most:
        raise damaged("a zstd frame states an impossible size")
    return zstd.unpack(frame, size, words)


def _read_suffix(cursor: Cursor) -> str:
    suffix = cursor.text()
    # It ends up in the output's name, so it must not be able to lead anywhere.
    if not re.fullmatch(r"\.[A-Za-z0-9]{1,8}", suffix):
        raise damaged("the header has an impossible suffix")
    try:
        formats.format_of(f"source{suffix}")
    except FormatError:
        raise StreamError(
            f"the stream holds a {suffix} file, which this release does not know: upgrade puncta"
        ) from None
    return suffix


def _fits(layout: Layout, dtype: np.dtype) -> bool:
    """Whether the fields that the layout gives a meaning to have the types that this needs."""
    whole = {*layout.labels, *(bits.field for bits in layout.bits.values())}
    placing = layout.placement.fields if layout.placement else ()
    return all(
        not dtype[name].shape and (name not in whole or dtype[name].kind in "iu")
        for name in {*whole, *placing} & set(names_of(dtype))
    )


def _pack_field(name: str, field: np.dtype) -> bytes:
    (width,) = field.shape or (0,)
    return text(name) + varint(FIELD_TYPES.index(field.base)) + varint(width)


def _read_dtype(cursor: Cursor) -> np.dtype:
    fields = {}
    count = cursor.varint(most=MAX_FIELDS)
    for _ in range(count):
        name, base = cursor.text(), FIELD_TYPES[cursor.varint(most=len(FIELD_TYPES) - 1)]
        width = cursor.varint(most=MAX_RECORD_BYTES)
        fields[name] = np.dtype((base, (width,))) if width else base
    record_bytes = sum(field.itemsize for field in fields.values())
    if len(fields) != count or "" in fields or not 0 < record_bytes <= MAX_RECORD_BYTES:
        raise damaged("the header has impossible fields")
    return np.dtype(list(fields.items()))
