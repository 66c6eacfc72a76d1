"""Decoding a box, some fields or a preview, at once or in chunks."""

from itertools import combinations
from pathlib import Path

import clouds
import laspy
import numpy as np
import pytest
from las_files import copc, survey

import puncta
from puncta.codec.decoder import open_stream
from puncta.stream.container import Container
from puncta.values import slabs


def inside(cloud, box):
    low, high = np.reshape(box, (2, 3))
    return cloud.records[((cloud.positions >= low) & (cloud.positions <= high)).all(axis=1)]


@pytest.fixture
def read_tiles(monkeypatch):
    """The coders of each tile that is read."""
    read, whole = [], Container.tile

    def tile(*arguments):
        found = whole(*arguments)
        read.append([chunk.coder.label for chunk in found.chunks])
        return found

    monkeypatch.setattr(Container, "tile", tile)
    return read


@pytest.mark.parametrize("loss", [{}, {"reorder": True}, {"quality": 70}])
def test_a_box_is_the_points_in_it_and_reads_only_its_tiles(hill, tile_records, read_tiles, loss):
    tile_records(250)
    data = puncta.encode(hill, effort="fast", **loss)
    whole, tiles = puncta.decode(data), puncta.info(data).tiles
    for box in (2, 3, 0, 4, 8.5, np.inf), (90, 0, 0, 99, 9, 9):
        read_tiles.clear()
        assert puncta.decode(data, box=box).records.tobytes() == inside(whole, box).tobytes()
        assert len(read_tiles) <= 2 < tiles / 4


def test_a_box_needs_nothing_of_the_other_tiles(cli, scan, hill, tile_records):
    tile_records(500)
    puncta.write("scan.pnc", hill, effort="fast")
    data = bytearray(Path("scan.pnc").read_bytes())
    with Path("scan.pnc").open("rb") as file:
        start, end = open_stream(file).container.index.tiles[3].extent
    data[start:end] = bytes(end - start)
    Path("scan.pnc").write_bytes(data)
    status, out, _ = cli("decode", "scan.pnc", "--box", "-1,-1,-1,1,49,99", "-o", "part.ply")
    assert (status, "100 points" in out) == (0, True)
    assert puncta.read("part.ply").records.tobytes() == hill.records[:100].tobytes()


@pytest.mark.parametrize("name", ["tile.las", "tile.copc.laz"])
def test_a_survey_s_box_is_in_its_real_units_and_gets_a_true_header(cli, folder, name):
    Path(name).write_bytes(copc()) if "copc" in name else survey().write(name)
    whole = puncta.read(name)
    box = [*whole.positions.min(axis=0), *np.quantile(whole.positions, 0.8, axis=0)]
    stream = puncta.encode_file(name, "tile.pnc", effort="fast").target
    assert cli("decode", stream, "--box", ",".join(map(str, box)), "-o", "part.laz").status == 0
    part = laspy.read("part.laz")
    assert 0 < len(part) < len(whole)
    assert part.points.array.tobytes() == inside(whole, box).tobytes()
    assert np.allclose(part.header.maxs, part.xyz.max(axis=0))
    assert puncta.read(name, box=box).records.tobytes() == inside(whole, box).tobytes()


def test_a_part_of_a_mesh_loses_its_faces_only_if_allowed(cli, folder, mesh):
    puncta.write("mesh.pnc", mesh, effort="fast")
    assert "--allow-loss" in cli("decode", "mesh.pnc", "--box", "0,0,0,9,9,99").err
    assert cli("decode", "mesh.pnc", "--box", "0,0,0,9,9,99", "--allow-loss").status == 0
    assert b"face" not in Path("mesh.ply").read_bytes()


@pytest.mark.parametrize("box", ["1,2,3", "0,0,0,1,1,x", "2,0,0,1,1,1", "0,0,0,nan,1,1"])
def test_a_bad_box_is_refused(hill, box):
    with pytest.raises(puncta.SettingsError, match="a box"):
        puncta.decode(b"", box=box)


@pytest.mark.parametrize(
    ("cloud", "loss"),
    [
        (clouds.ball(10), {}),
        (clouds.oriented(1500), {}),
        (clouds.oriented(1500), {"quality": 70}),
        (clouds.depth_view(40, 30), {}),
        (puncta.Cloud.from_records(clouds.flight(2500)), {"geometry_codec": "scan"}),
        (clouds.sweep(by_ring=True), {}),
        (clouds.sweep(by_ring=False), {"attribute_quality": 60}),
    ],
)
def test_any_fields_come_back_as_in_the_whole(cloud, loss):
    data = puncta.encode(cloud, effort="fast", **loss)
    whole = puncta.decode(data)
    for names in [*combinations(whole.fields[2:], 1), whole.fields[3::2], whole.fields[:3]]:
        part = puncta.decode(data, fields=names)
        assert [part[name].tobytes() for name in names] == [whole[n].tobytes() for n in names]


@pytest.mark.parametrize("loss", [{}, {"attribute_quality": 30}])
def test_positions_alone_skip_the_colour(read_tiles, loss):
    data = puncta.encode(clouds.ball(20), effort="fast", **loss)
    puncta.decode(data, fields="x,y,z")
    assert {*read_tiles[-1]} <= {"octree", "order"}


@pytest.mark.parametrize("loss", [{}, {"quality": 70}, {"attribute_quality": 70}])
def test_a_preview_has_a_point_in_the_mean_colour_for_each_cell(tile_records, loss):
    tile_records(6000)
    data = puncta.encode(clouds.ball(30), effort="fast", **loss)
    whole = puncta.decode(data)
    for level in 0, 3, 5, 6:
        preview, low = puncta.decode(data, level=level), whole.positions.min(axis=0)
        ours, theirs = ((c.positions - low) // (64 >> level) for c in (preview, whole))
        assert sorted(map(tuple, ours)) == sorted(set(map(tuple, theirs)))
        assert not level or np.abs(preview["red"] - 4 * preview["x"]).mean() < 3 + (16 >> level)


def test_chunks_are_the_cloud_in_order(folder, mesh, tile_records):
    tile_records(700)
    puncta.write("mesh.pnc", mesh, effort="fast")
    with puncta.open("mesh.pnc") as stream:
        chunks = list(stream.chunks())
        assert [*map(len, chunks)] == [625] * 4
        assert np.concatenate([c.records for c in chunks]).tobytes() == mesh.records.tobytes()
        reds = [chunk["red"] for chunk in stream.chunks(fields="red", box=(0, 0, 0, 9, 99, 99))]
        assert np.array_equal(np.concatenate(reds), mesh["red"][mesh["x"] <= 9])
    puncta.write("chunk.ply", chunks[0])
    assert len(puncta.read("chunk.ply")) == 625


@pytest.mark.parametrize("level", [2.0, np.int64(2)])
def test_a_level_may_be_any_whole_number(hill, level):
    data = puncta.encode(hill, effort="fast")
    assert len(puncta.decode(data, level=level)) == len(puncta.decode(data, level=2))


@pytest.mark.parametrize("kind", ["u1", "u2", "f4"])
def test_a_box_skips_the_slab_that_it_misses_unless_it_has_raw_digits(monkeypatch, hill, kind):
    monkeypatch.setattr(slabs, "TWO_SLABS", 1000)
    monkeypatch.setattr(slabs, "SAMPLE", 100)
    grain = np.random.default_rng(0).random(len(hill))
    values = ((hill["red"] + grain) * {"u1": 1, "u2": 300}.get(kind, 1e11)).astype(kind)
    cloud, coded, code = puncta.Cloud(hill.positions, value=values), [], slabs.Slab.code
    data = puncta.encode(cloud, effort="fast")
    monkeypatch.setattr(slabs.Slab, "code", lambda *given: coded.append(1) or code(*given))
    for box in (0, 0, 0, 9, 9, 99), (40, 40, 0, 49, 49, 99):
        assert puncta.decode(data, box=box).records.tobytes() == inside(cloud, box).tobytes()
    assert len(coded) == (4 if kind == "f4" else 2)


@pytest.mark.parametrize("seed", range(12))
def test_a_box_of_any_fields_is_that_of_the_whole(monkeypatch, hill, seed):
    monkeypatch.setattr(slabs, "TWO_SLABS", 1000)
    monkeypatch.setattr(slabs, "SAMPLE", 100)
    rng, fields = np.random.default_rng(seed), {}
    for name in "ab":
        kind = np.dtype(rng.choice(["u1", "i2", "u2", "i4", "u8", "f4", "f8"]))
        smooth = (
            (hill["red"] + 3 * rng.random(len(hill)))
            * 0.4
            * 2.0 ** rng.integers(kind.itemsize * 8 - 7)
        )
        fields[name] = (smooth.round() if rng.random() < 0.5 else smooth).astype(kind)
    cloud = puncta.Cloud(hill.positions, **fields)
    data = puncta.encode(cloud, effort="fast")
    for box in (0, 0, 0, 9, 9, 99), (40, 40, 0, 49, 49, 99):
        assert puncta.decode(data, box=box).records.tobytes() == inside(cloud, box).tobytes()
