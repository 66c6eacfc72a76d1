"""Damaged and ill-formed streams are refused with a StreamError."""

import io
from dataclasses import replace

import numpy as np
import pytest

import puncta
from puncta.codec import whole_file
from puncta.codec.decoder import open_stream
from puncta.codec.header import ModelNames, WholeFileHeader
from puncta.codec.loss import Loss
from puncta.stream.container import TileWriter, whole_file_stream
from puncta.stream.wire import Cursor, varint


@pytest.fixture
def tiled(hill, tile_records, monkeypatch):
    """Two tiles and a tail."""
    tile_records(10)
    monkeypatch.setattr(whole_file, "if_smaller", lambda *_: None)
    data = puncta.encode(puncta.Cloud.from_records(hill.records[:20], tail=b"the end"))
    assert puncta.info(data).tiles == 2
    return data


@pytest.fixture
def whole(hill, folder):
    puncta.write("few.ply", puncta.Cloud.from_records(hill.records[:20]))
    summary = puncta.encode_file("few.ply")
    assert summary.info.tiles == 0
    return summary.target.read_bytes()


@pytest.fixture(params=["tiled", "whole"])
def data(request):
    return request.getfixturevalue(request.param)


def assert_refused(data, message=None):
    with pytest.raises(puncta.StreamError, match=message):
        puncta.decode(data)


def rebuilt(data, change_header=None, change_tile=lambda tile: tile):
    """The stream with a change, and checksums to match."""
    stream, file = open_stream(io.BytesIO(data)), io.BytesIO()
    writer = TileWriter(file, replace(stream.header, **change_header or {}).pack())
    for number, entry in enumerate(stream.container.index.tiles):
        writer.add_tile(change_tile(stream.container.tile(number)), entry.box)
    writer.finish()
    return file.getvalue()


def test_damage_to_any_byte_is_caught(data):
    for place in range(len(data)):
        for flip in (0x01, 0x80, 0xFF):
            assert_refused(data[:place] + bytes([data[place] ^ flip]) + data[place + 1 :])


def test_any_change_of_length_is_caught(data):
    for place in range(len(data)):
        assert_refused(data[:place])
        assert_refused(data[:place] + data[place + 1 :])
    assert_refused(data + b"\0")
    assert_refused(data + data)


def test_a_later_version_asks_for_an_upgrade(data):
    assert_refused(data[:4] + b"\2" + data[5:], "version 2.*upgrade")


def test_rebuilding_alone_does_no_harm(tiled, hill):
    assert puncta.decode(rebuilt(tiled)).records.tobytes() == hill.records[:20].tobytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"suffix": "/../../elsewhere.ply"}, "impossible suffix"),
        ({"suffix": ".later"}, "upgrade"),
        ({"count": 2**30}, "do not fit the header"),
        ({"dtype": np.dtype([("x", "f4")])}, "impossible fields"),
        ({"loss": Loss(steps=(1, 0, 1))}, "impossible precision"),
        ({"models": ModelNames((bytes(8),), b"")}, "upgrade"),
        ({"models": ModelNames((), b"not a model")}, "model cannot be read"),
    ],
)
def test_an_ill_formed_header_is_refused(tiled, change, message):
    assert_refused(rebuilt(tiled, change), message)


def test_a_tile_s_size_is_checked_before_it_is_allocated(tiled):
    assert_refused(rebuilt(tiled, {"count": 2**41}, lambda tile: replace(tile, count=2**40)))
    wide = {"count": 2**21, "dtype": np.dtype([("x", "f8", 2**17)])}
    assert_refused(rebuilt(tiled, wide, lambda tile: replace(tile, count=2**20)), "do not fit")


@pytest.mark.parametrize(
    ("change", "message"),
    [({"reads": (0,)}, "does not precede"), ({"fields": (0, 0)}, "fields"), ({"coder": 99}, "99")],
)
def test_an_ill_formed_chunk_is_refused(tiled, change, message):
    def change_tile(tile):
        return replace(tile, chunks=[replace(tile.chunks[0], **change), *tile.chunks[1:]])

    assert_refused(rebuilt(tiled, None, change_tile), message)


def test_the_decoded_content_is_checked(tiled, whole):
    wrong_tiles = rebuilt(tiled, None, lambda tile: replace(tile, content_hash=bytes(8)))
    assert_refused(wrong_tiles, "wrong content")
    frame = open_stream(io.BytesIO(whole)).frame
    for wrong_frame in (frame, b"not zstd at all"):
        header = WholeFileHeader(".ply", 10**6, bytes(8))
        assert_refused(whole_file_stream(header.describe(), wrong_frame), "wrong content")


@pytest.mark.parametrize(
    ("number", "spelling"),
    [(0, "00"), (127, "7f"), (128, "8001"), (300, "ac02"), (2**63 - 1, "ff" * 8 + "7f")],
)
def test_varints(number, spelling):
    assert varint(number).hex() == spelling
    assert Cursor(io.BytesIO(bytes.fromhex(spelling)), "a test").varint() == number


@pytest.mark.parametrize("spelling", ["", "80", "8000", "ff" * 20])
def test_bad_varints(spelling):
    with pytest.raises(puncta.StreamError):
        Cursor(io.BytesIO(bytes.fromhex(spelling)), "a test").varint()
