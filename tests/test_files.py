"""Whole files through the API: what comes back, how large the stream is, and what is verified."""

import errno
import gzip
import os
import stat
from pathlib import Path

import numpy as np
import pytest
import zstandard

import puncta
from puncta.codec import tail, tile, whole_file
from puncta.codec.output import new_file


@pytest.fixture
def tiles_only(monkeypatch):
    monkeypatch.setattr(whole_file, "if_smaller", lambda *_: None)


def corners_of(mesh):
    return mesh.records[np.frombuffer(mesh.tail, "u1, (3,)<i4")["f1"]].tolist()


@pytest.mark.parametrize("name", ["a.ply", "a.PLY", "a.pcd", "a.ply.gz", "a.b.bin"])
def test_a_file_comes_back_under_its_name_byte_for_byte(folder, hill, tile_records, name):
    tile_records(1000)
    puncta.write(name, puncta.Cloud(hill.positions, reflectance=hill["red"] / np.float32(255)))
    content = Path(name).read_bytes()
    summary = puncta.encode_file(name, verify=True)
    assert (summary.source_bytes, summary.info.points) == (len(content), len(hill))
    assert summary.target_bytes == summary.info.bytes == summary.target.stat().st_size
    Path(name).unlink()
    target = puncta.decode_file(summary.target).target
    assert target == Path(name.removesuffix(".gz"))
    assert target.read_bytes() == (gzip.decompress(content) if name.endswith(".gz") else content)


def test_a_cloud_remembers_its_file(folder, mesh):
    puncta.write("mesh.ply", mesh)
    puncta.write("mesh.pnc", puncta.read("mesh.ply"), effort="fast")
    puncta.decode_file("mesh.pnc", "decoded.ply")
    puncta.write("written.ply", puncta.read("mesh.pnc"))
    original = mesh.layout.head + mesh.records.tobytes() + mesh.tail
    assert Path("decoded.ply").read_bytes() == Path("written.ply").read_bytes() == original


def test_text_keeps_its_printed_digits(folder, tiles_only):
    values = np.random.default_rng(0).random((200, 3), np.float32)
    head = "ply\nformat ascii 1.0\nelement vertex 200\n{}end_header"
    head = head.format("".join(f"property float {axis}\n" for axis in "xyz"))
    np.savetxt("text.ply", values, "%.9g", header=head, comments="")
    puncta.decode_file(puncta.encode_file("text.ply", verify=True).target, "again.ply")
    assert np.array_equal(np.loadtxt("again.ply", skiprows=7), np.loadtxt("text.ply", skiprows=7))


def test_a_long_tail_takes_several_blocks(folder, mesh, monkeypatch, tiles_only):
    monkeypatch.setattr(tail, "BLOCK_BYTES", 100)
    assert puncta.decode(puncta.encode(mesh)).tail == mesh.tail


def test_faces_follow_their_points(folder, mesh, tile_records, monkeypatch, tiles_only):
    class RollingEncoder(tile.TileEncoder):
        """Whatever the coders choose, this order is not the source's, nor its own inverse."""

        def __init__(self, records, settings, *rest):
            rows = np.roll(np.arange(len(records)), 7)
            super().__init__(records[rows], tile.TileSettings(), *rest)
            self.source_rows = rows

    tile_records(900)
    puncta.write("mesh.ply", mesh)
    for encoder in (tile.TileEncoder, RollingEncoder):
        monkeypatch.setattr("puncta.codec.standstill.TileEncoder", encoder)
        puncta.encode_file("mesh.ply", reorder=True, verify=True, force=True)
        decoded = puncta.read("mesh.pnc")
        assert corners_of(decoded) == corners_of(mesh)
    assert decoded.tail != mesh.tail


def test_an_organised_cloud_keeps_its_order(folder, mesh, tiles_only):
    head = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 50\nHEIGHT 50\nPOINTS 2500\nDATA binary\n"
    Path("grid.pcd").write_bytes(head.encode() + mesh.positions.tobytes())
    info = puncta.encode_file("grid.pcd", reorder=True).info
    assert (info.organised, info.reordered) == (True, False)
    assert np.array_equal(puncta.read("grid.pnc").positions, mesh.positions)


@pytest.mark.parametrize(("count", "repeats"), [(0, 1), (1, 1), (60, 1), (999, 1), (2000, 40)])
def test_never_much_worse_than_zstd(folder, count, repeats):
    block = np.random.default_rng(count).random((count, 3), np.float32)
    puncta.write("noise.ply", puncta.Cloud(np.tile(block, (repeats, 1))))
    content = Path("noise.ply").read_bytes()
    allowed = len(zstandard.compress(content, 19)) + 50
    assert puncta.encode_file("noise.ply", effort="fast").target_bytes <= allowed
    assert len(puncta.encode(puncta.read("noise.ply"), effort="fast")) <= allowed
    assert puncta.decode_file("noise.pnc", "again.ply").target.read_bytes() == content


def test_a_large_file_may_go_through_zstd_in_pieces(folder, monkeypatch):
    monkeypatch.setattr(whole_file, "ONE_CALL_BYTES", 1000)
    monkeypatch.setattr(whole_file.fallback, "may_win", lambda *_: True)
    block = np.random.default_rng(0).bytes(999)  # it repeats in the file, but not in a column
    Path("sweep.bin").write_bytes(block * 160)
    assert puncta.encode_file("sweep.bin", effort="fast", verify=True).info.tiles == 0
    assert puncta.decode_file("sweep.pnc", "again.bin").target.read_bytes() == block * 160


def test_a_file_kept_whole_still_converts_and_takes_losses(folder):
    puncta.write("one.ply", puncta.Cloud(np.float32([[1.26, 2, 3]]), label=np.uint8([5])))
    assert puncta.encode_file("one.ply").info.tiles == 0
    puncta.decode_file("one.pnc", "one.pcd", fields="x,label")
    assert puncta.read("one.pcd").records.tolist() == [(np.float32(1.26), 5)]
    puncta.encode_file("one.ply", precision=0.5, force=True)
    assert puncta.read("one.pnc").records.tolist() == [(1.5, 2, 3, 5)]


def test_the_parts_add_up(mesh, tile_records, tiles_only):
    tile_records(900)
    data = puncta.encode(mesh)
    info = puncta.info(data)
    assert (info.points, info.frames, info.tiles, info.bytes) == (2500, 1, 3, len(data))
    coded = info.geometry_bytes + info.attribute_bytes
    assert coded + info.order_bytes + info.overhead_bytes == len(data)
    assert sum(info.field_bytes.values()) == coded
    assert 0 < info.tail_bytes < info.overhead_bytes < info.tail_bytes + 900
    assert info.box == (*mesh.positions.min(0), *mesh.positions.max(0))


def test_the_box_leaves_out_what_is_not_finite():
    cloud = puncta.Cloud([[np.nan, 1, -np.inf], [2, np.inf, 3], [4, -1, 5]])
    assert puncta.info(puncta.encode(cloud)).box == (2, -1, 3, 4, 1, 5)
    assert puncta.info(puncta.encode(puncta.Cloud([[np.nan, 1, 2]]))).box is None


@pytest.mark.parametrize("reorder", [False, True])
def test_verify_finds_each_kind_of_difference(mesh, tiles_only, reorder):
    data = puncta.encode(mesh, reorder=reorder)
    puncta.verify(data, mesh)
    repainted = mesh.records.copy()
    repainted["green"][1234] ^= 1
    retitled = type(mesh.layout)("ply", mesh.layout.head.replace(b"a test", b"another"))
    other_face = mesh.tail[:-4] + bytes(4)
    for parts, message in [
        (
            (repainted, mesh.layout, mesh.tail),
            "among points" if reorder else "green of point 1,234",
        ),
        ((mesh.records[1:],), "2,500 points, not 2,499"),
        ((mesh.records[["x", "y", "z"]],), "fields"),
        ((mesh.records, retitled, mesh.tail), "header"),
        ((mesh.records, mesh.layout, other_face), "follows the points"),
    ]:
        with pytest.raises(puncta.StreamError, match=message):
            puncta.verify(data, puncta.Cloud.from_records(*parts))


def test_a_stream_that_fails_verification_is_not_kept(scan, monkeypatch, tiles_only):
    def encode_wrongly(records, *rest, encode=tile.TileEncoder):
        return encode(records[::-1].copy(), *rest)

    monkeypatch.setattr("puncta.codec.standstill.TileEncoder", encode_wrongly)
    with pytest.raises(puncta.StreamError, match=r"scan\.ply: differs"):
        puncta.encode_file(scan, verify=True)
    assert list(Path().iterdir()) == [scan]


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_an_interruption_leaves_the_old_output_alone(scan, tile_records, error):
    def interrupt(done, total):
        if done:
            raise error

    tile_records(500)
    Path("scan.pnc").write_bytes(b"old")
    with pytest.raises(type(error)):
        puncta.encode_file(scan, force=True, progress=interrupt)
    assert sorted(Path().iterdir()) == [scan, Path("scan.pnc")]
    assert Path("scan.pnc").read_bytes() == b"old"


def test_a_name_taken_during_the_work_is_not_overwritten(folder):
    target = folder / "out"
    with pytest.raises(FileExistsError), new_file(target, force=False):
        target.write_bytes(b"theirs")
    assert [path.read_bytes() for path in folder.iterdir()] == [b"theirs"]


def test_outputs_have_the_usual_permissions(scan):
    Path("usual").touch()
    assert puncta.encode_file(scan).target.stat().st_mode == Path("usual").stat().st_mode


def test_force_replaces_neither_an_input_nor_a_special_file(scan):
    Path("link.pnc").symlink_to(scan)
    os.mkfifo("pipe.pnc")
    for target, message in [(scan, "input"), ("link.pnc", "input"), ("pipe.pnc", "regular")]:
        with pytest.raises(puncta.PunctaError, match=message):
            puncta.encode_file(scan, target, force=True)
    assert stat.S_ISFIFO(Path("pipe.pnc").stat().st_mode)


def test_the_corpus_s_odd_files_come_back(corpus, folder):
    for source in sorted((corpus / "formats").glob("*.p[lc][yd]")):
        if source.stat().st_size < 100_000:
            stream = puncta.encode_file(source, folder, effort="fast", verify=True, force=True)
            assert stream.target_bytes <= len(zstandard.compress(source.read_bytes(), 19)) + 50
            copy = puncta.decode_file(stream.target).target
            assert puncta.read(copy).records.tobytes() == puncta.read(source).records.tobytes()
