"""After damage, every intact tile and frame comes back, and nothing else does."""

import io
from pathlib import Path

import laspy
import numpy as np
import pytest
from fuzz_files import as_cloud, seeds
from test_sequences import names_in, same, wave

import puncta
from puncta.codec import tail
from puncta.codec.decoder import open_stream
from puncta.codec.frames import open_frames
from puncta.codec.sources import CloudSource
from puncta.stream import envelope
from puncta.stream.parts import MARK


@pytest.fixture(autouse=True)
def tiles_only(monkeypatch):
    monkeypatch.setattr(CloudSource, "_render", lambda self: b"")


@pytest.fixture
def tiled(hill, tile_records):
    tile_records(500)
    data = puncta.encode(hill, effort="fast")
    return data, [tile.extent for tile in open_stream(io.BytesIO(data)).container.index.tiles]


@pytest.fixture(scope="module")
def take():
    data = puncta.encode([*map(wave, range(9))], key_interval=3, effort="fast")
    return data, open_frames(io.BytesIO(data)).index.frames


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 0x10]) + data[place + 1 :]


def salvage(data):
    with puncta.open(data, salvage=True) as opened:
        return list(opened), opened.lost


@pytest.mark.parametrize("into", [0, 6, 200])
@pytest.mark.parametrize("index", ["kept", "lost"])
def test_a_damaged_tile_costs_only_its_points(hill, tiled, into, index):
    data, extents = tiled
    data = flipped(data, extents[1].offset + into)
    (cloud,), lost = salvage(data if index == "kept" else data[: extents[-1].end])
    assert cloud.records.tobytes() == np.delete(hill.records, slice(500, 1000)).tobytes()
    assert lost[0] == "points 500 to 999"


def test_bytes_may_be_missing_or_added(hill, tiled):
    data, extents = tiled
    first, second = extents[0].offset + 50, extents[2].end
    (cloud,), lost = salvage(data[:first] + data[first + 7 : second] + MARK * 99 + data[second:])
    assert (cloud.records.tobytes(), lost[0]) == (hill.records[500:].tobytes(), "points 0 to 499")


def test_the_command_writes_what_is_left_and_lists_the_rest(cli, folder, hill, tiled):
    data, extents = tiled
    Path("cut.pnc").write_bytes(data[: extents[3].end - 1])
    assert "--salvage" in cli("decode", "cut.pnc").err
    status, out, err = cli("decode", "cut.pnc", "--salvage")
    assert (status, "1,500 points" in out, "lost: points 1,500 to 2,499" in err) == (0, True, True)
    assert puncta.read("cut.ply").records.tobytes() == hill.records[:1500].tobytes()
    Path("none.pnc").write_bytes(data[: extents[0].end - 1])
    assert cli("decode", "none.pnc", "--salvage")[::2] == (
        1,
        "puncta: none.pnc: none of its tiles is intact\n",
    )


def test_an_intact_stream_loses_nothing(mesh, take):
    (cloud,), lost = salvage(puncta.encode(mesh, effort="fast"))
    assert (same(cloud, mesh), cloud.tail, cloud.layout, lost) == (True, mesh.tail, mesh.layout, [])
    assert salvage(take[0])[1] == []


def test_a_large_stream_survives_the_loss_of_its_header(hill, monkeypatch):
    monkeypatch.setattr(envelope, "SPARE_SHARE", 5)
    (cloud,), lost = salvage(bytes(40) + puncta.encode(hill, effort="fast")[40:])
    assert (same(cloud, hill), lost) == (True, [])


@pytest.mark.parametrize("harm", ["tile", "tail", "end"])
def test_faces_go_with_any_point_or_any_of_themselves(mesh, tile_records, monkeypatch, harm):
    tile_records(1000)
    monkeypatch.setattr(tail, "BLOCK_BYTES", 200)
    data = puncta.encode(mesh, effort="fast")
    index = open_stream(io.BytesIO(data)).container.index
    place = (index.tiles[0].extent if harm == "tile" else index.tail[1]).offset + 9
    (cloud,), lost = salvage(
        data[: index.tail[1].offset] if harm == "end" else flipped(data, place)
    )
    assert (cloud.tail, b"face" in cloud.layout.head) == (b"", False)
    assert any("face" in line for line in lost)


@pytest.mark.parametrize("harm", ["tile", "end"])
@pytest.mark.parametrize(("suffix", "content"), seeds(), ids=[suffix for suffix, _ in seeds()])
def test_what_is_left_of_any_format_is_a_readable_file(folder, tile_records, suffix, content, harm):
    original = as_cloud(content, suffix)
    tile_records(max(len(original) // 2, 1))
    data = puncta.encode(original, effort="fast")
    tiles = open_stream(io.BytesIO(data)).container.index.tiles
    is_cut, (start, _) = harm == "end", tiles[0].extent
    Path("cut.pnc").write_bytes(data[: tiles[-1].extent.end] if is_cut else flipped(data, start))
    left = puncta.read(target := puncta.decode_file("cut.pnc", salvage=True).target)
    assert np.array_equal(left.positions, original.positions[0 if is_cut else tiles[0].count :])
    if suffix.startswith(".la"):
        assert len(laspy.read(target)) == len(left)


@pytest.mark.parametrize(("frame", "left"), [(0, range(3, 9)), (4, [0, 1, 2, 3, 6, 7, 8])])
@pytest.mark.parametrize("into", [1, 8, -5])
def test_damage_costs_only_the_frames_up_to_the_next_key_frame(
    cli, folder, take, frame, left, into
):
    data, entries = take
    assert [entry.is_key for entry in entries] == [True, False, False] * 3
    Path("take.pnc").write_bytes(flipped(data, entries[frame].extent[into < 0] + into))
    status, _, err = cli("decode", "take.pnc")
    assert (status, f"take.pnc: frame {frame}: " in err, names_in(".")) == (1, True, ["take.pnc"])
    assert cli("decode", "take.pnc", "--frames", "6:", "-o", "end").status == 0
    status, _, err = cli("decode", "take.pnc", "--salvage")
    assert (status, f"lost: frames {frame} to {frame // 3 * 3 + 2}\n" in err) == (0, True)
    assert names_in("take") == [f"00000{time}.ply" for time in left]
    assert all(same(puncta.read(f"take/00000{time}.ply"), wave(time)) for time in left)


def test_a_sequence_needs_neither_its_start_nor_its_end(take):
    data, entries = take
    frames, lost = salvage(data[entries[2].extent.offset : entries[7].extent.end + 3])
    assert lost == ["frames 0 to 2", "the index, and any frames from 8 on"]
    assert len(frames) == 5 and all(map(same, frames, map(wave, range(3, 8))))


def test_a_frame_s_intact_tiles_are_marked_as_partial(cli, folder, tile_records):
    tile_records(1200)
    data = puncta.encode([wave(0)], effort="fast")
    Path("take.pnc").write_bytes(
        flipped(data, open_frames(io.BytesIO(data)).index.frames[0].extent.end - 9)
    )
    assert "of frame 0, any points from 1,152 on" in cli("decode", "take.pnc", "--salvage").err
    assert (
        puncta.read("take/000000-partial.ply").records.tobytes() == wave(0).records[:1152].tobytes()
    )


def test_a_recording_that_is_damaged_in_the_middle_is_not_cut_back(folder, take):
    data, entries = take
    Path("log.pnc").write_bytes(
        data := flipped(data[: entries[7].extent.end], entries[6].extent.end - 5)
    )
    with pytest.raises(puncta.StreamError, match="damaged before its end"):
        puncta.open("log.pnc", "a")
    assert Path("log.pnc").read_bytes() == data


def test_frames_from_the_end_count_the_lost_ones(cli, folder, take):
    data, frames = take
    Path("take.pnc").write_bytes(flipped(data, frames[8].extent.offset + 8))
    assert cli("decode", "take.pnc", "--salvage", "--frames", "-2:").status == 0
    assert names_in("take") == ["000007.ply"]


def test_what_another_stream_left_behind_costs_nothing(cli, folder, take):
    data, frames = take
    with puncta.open("other.pnc", "w", effort="fast") as other:
        for time in range(4):
            other.append(wave(time, 30 + time), f"another name {time}")
    Path("take.pnc").write_bytes(data[: frames[1].extent.end] + Path("other.pnc").read_bytes())
    assert cli("decode", "take.pnc", "--salvage").status == 0
    assert names_in("take") == ["000000.ply", "000001.ply"]
