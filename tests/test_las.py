"""laspy writes the inputs and reads the outputs, so that our reader and writer meet another's."""

import gzip
import io
import struct
from pathlib import Path

import laspy
import numpy as np
import pytest
from las_files import FEET, copc, survey
from laspy.vlrs.vlrlist import VLRList

import puncta
from puncta import formats
from puncta.cloud import Cloud
from puncta.errors import FormatError

UPWARD = 'VERT_CS["c",UNIT["metre",1]]'
DEGREES = 'GEOGCRS["b",AXIS["lat",north,ANGLEUNIT["degree",0.0174532925199433]]]'
LASZIP = laspy.LazBackend.Laszip


def saved(las, name):
    with Path(name).open("w+b") as file:
        las.write(file, do_compress=name.endswith("z"), laz_backend=LASZIP)
    return Path(name)


def assert_true_header(las):
    assert las.header.point_count == len(las.points)
    assert np.array_equal(las.header.mins, las.xyz.min(axis=0))
    assert np.array_equal(las.header.maxs, las.xyz.max(axis=0))
    counted = np.bincount(las.return_number, minlength=6)[1:6]
    assert np.array_equal(las.header.number_of_points_by_return[:5], counted)


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("point_format", range(11))
def test_every_point_format_comes_back(folder, point_format, suffix):
    extras = [laspy.ExtraBytesParams("width", "f4"), laspy.ExtraBytesParams("trio", "3i2")]
    las = survey(point_format, extras=extras)
    source = saved(las, f"in{suffix}")
    cloud = puncta.read(source)
    assert cloud.records.dtype == las.points.array.dtype
    assert np.array_equal(cloud.positions, las.xyz) and np.array_equal(cloud["y"], las.y)
    for name in las.point_format.dimension_names:
        assert np.array_equal(cloud[name], las[name]), name
    for target in ("out.las", "out.laz"):
        puncta.write(target, cloud)
        for backend in laspy.LazBackend.Lazrs, LASZIP:
            again = laspy.read(target, laz_backend=backend)
            assert again.points.array.tobytes() == las.points.array.tobytes()
    assert Path(f"out{suffix}").read_bytes() == source.read_bytes()


@pytest.mark.parametrize("name", ["in.las", "in.laz", "in.las.gz"])
def test_a_header_comes_back_with_its_faults(folder, cli, tile_records, name):
    tile_records(1100)
    las = survey(1, version="1.4")
    las.points.array[["intensity", "gps_time", "user_data", "point_source_id"]] = 0
    las.evlrs = VLRList([laspy.VLR("mine", 7, "", b"kept")])
    data = bytearray(saved(las, name.removesuffix(".gz")).read_bytes() + b"trailing")
    struct.pack_into("<d", data, 179, 1e9)
    Path(name).write_bytes(gzip.compress(data) if name.endswith("gz") else data)
    assert cli("encode", name, "--verify", "--effort", "fast").status == 0
    assert puncta.info("in.pnc").bytes < len(data) + 100
    assert cli("decode", "in.pnc", "-o", f"out{name[2:6]}").status == 0
    assert Path(f"out{name[2:6]}").read_bytes() == data


@pytest.mark.parametrize("name", ["out.las", "out.laz", "out.las.gz"])
def test_changed_points_get_a_true_header(folder, name):
    las = survey(6)
    las.evlrs = VLRList([laspy.VLR("mine", 7, "", b"kept")])
    cloud = puncta.read(saved(las, "in.laz"))
    fewer = Cloud.from_records(cloud.records[::-3], cloud.layout, cloud.tail)
    cloud.records["Z"] += 5
    for changed in (cloud, fewer):
        puncta.write(name, changed, force=True)
        again = laspy.read(io.BytesIO(formats.open_source(name).read()))
        assert again.points.array.tobytes() == changed.records.tobytes()
        assert again.evlrs[0].record_data == b"kept"
        assert_true_header(again)


def test_waveforms_are_found_after_the_points_have_moved(folder):
    data = bytearray(saved(survey(4, version="1.3"), "in.las").read_bytes())
    waves = struct.pack("<H16sHQ32s", 0, b"LASF_Spec", 65535, 5, b"") + b"waves"
    data[6] |= 2
    struct.pack_into("<Q", data, 227, len(data))
    Path("in.las").write_bytes(data + waves)
    puncta.write("out.laz", puncta.read("in.las"))
    packed = Path("out.laz").read_bytes()
    assert packed[struct.unpack_from("<Q", packed, 227)[0] :] == waves
    puncta.write("out.las", puncta.read("out.laz"))
    assert Path("out.las").read_bytes() == data + waves
    with pytest.raises(FormatError, match=r"the waveforms.*--allow-loss"):
        puncta.write("out.ply", puncta.read("in.las"))
    Path("in.las").write_bytes(data + waves[:-1])
    with pytest.raises(FormatError, match="cut short in the waveforms"):
        puncta.read("in.las")


def test_precision_is_in_the_files_units(folder, cli):
    las = survey()
    said = cli("encode", saved(las, "in.laz"), "--precision", "0.07", "--effort", "fast")
    assert "steps of 0.07 (feet)" in said.out
    cli("decode", "in.pnc", "-o", "out.laz")
    again, info = laspy.read("out.laz"), puncta.info("in.pnc")
    assert np.abs(again.xyz - las.xyz).max(axis=0).min() > 0.025
    assert np.abs(again.xyz - las.xyz).max() <= 0.035 + 1e-9
    others = list(las.points.array.dtype.names[3:])
    assert np.array_equal(again.points.array[others], las.points.array[others])
    assert info.box == (*again.header.mins, *again.header.maxs)
    assert_true_header(again)
    said = cli("encode", "in.laz", "--precision", "0.001", "--effort", "fast", "--force")
    assert "positions are exact" in said.out


@pytest.mark.parametrize(
    ("wkt", "units"),
    [
        (FEET, ("feet", "")),
        (f'COMPD_CS["d",{FEET},{UPWARD}]', ("feet", "metres")),
        (DEGREES, ("degrees", "")),
        (DEGREES.replace("GEOGCRS", "GEOGRAPHICCRS"), ("degrees", "")),
        (f'COMPD_CS["d",{FEET},VERTCS["c",UNIT["US survey foot",1.0]]]', ("feet", "")),
        ("[[[", ("", "")),
    ],
)
def test_units_come_from_the_coordinate_system(folder, wkt, units):
    las = survey(6, 10, wkt=None)
    las.evlrs = VLRList([laspy.VLR("LASF_Projection", 2112, "", wkt.encode())])
    assert puncta.read(saved(las, "in.las")).layout.frame.units[1:] == units


def with_keys(las, keys):
    rows = [(1, 1, 0, len(keys)), *((key, 0, 1, value) for key, value in keys.items())]
    las.vlrs.append(laspy.VLR("LASF_Projection", 34735, "", np.array(rows, "<u2").tobytes()))
    return las


@pytest.mark.parametrize("between", [".ply", ".pcd", ".e57"])
@pytest.mark.parametrize("keys", [{1024: 1, 3072: 26917, 4096: 5703}, {1024: 2, 2048: 4326}])
def test_an_epsg_code_goes_through_another_format_and_back(folder, between, keys):
    las = with_keys(survey(0, 50, wkt=None), keys)
    if 2048 in keys:
        las.header.offsets = las.points.offsets = np.zeros(3)
    puncta.write(f"mid{between}", puncta.read(saved(las, "in.las")))
    puncta.write("out.las", puncta.read(f"mid{between}"))
    (record,) = laspy.read("out.las").vlrs.get("GeoKeyDirectoryVlr")
    assert {key.id: key.value_offset for key in record.geo_keys} == keys


@pytest.mark.parametrize("target", ["out.csv", "out.xyz", "out.npz", "out.las"])
def test_a_coordinate_system_is_not_dropped_unasked(folder, target):
    las = with_keys(survey(6, 50, wkt=None), {1024: 1, 3072: 26917})
    puncta.write("mid.ply", puncta.read(saved(las, "in.las")))
    with pytest.raises(FormatError, match=r"the coordinate system.*--allow-loss"):
        puncta.write(target, puncta.read("mid.ply"))
    puncta.write(target, puncta.read("mid.ply"), allow_loss=True)
    assert len(puncta.read(target)) == 50


@pytest.mark.parametrize("keys", [{1024: 2, 4099: 9001}, {2048: 4326, 4099: 9001}])
def test_one_step_for_degrees_and_metres_is_refused(folder, cli, keys):
    las = with_keys(survey(wkt=None), keys)
    said = cli("encode", saved(las, "in.las"), "--precision", "0.1")
    assert said.status == 1 and "in degrees and z is in metres" in said.err
    assert cli("encode", "in.las", "--precision", "0.02,0.02,0.1", "--effort", "fast").status == 0


@pytest.mark.parametrize("name", ["mid.ply", "mid.pcd"])
def test_units_follow_the_points_into_another_format(folder, cli, name):
    puncta.write(name, puncta.read(saved(survey(0, 50), "in.las")))
    assert "steps of 0.5 (feet)" in cli("encode", name, "--precision", "0.5").out
    for las in survey(0, 50, wkt=DEGREES), with_keys(survey(0, 50, wkt=None), {2048: 4326}):
        puncta.write(name, puncta.read(saved(las, "in.las")), force=True)
        assert "in degrees" in cli("encode", name, "--precision", "0.5", "--force").err


def test_lossy_geometry_leaves_a_true_header(folder, cli):
    las = survey(0, 30_000)
    assert (
        cli("encode", saved(las, "in.laz"), "--geometry-quality", "20", "--effort", "fast")[0] == 0
    )
    cli("decode", "in.pnc", "-o", "out.laz")
    again = laspy.read("out.laz")
    assert len(again) < len(las) and again.vlrs[0].string == FEET
    assert_true_header(again)


def test_packed_bits_are_chosen_by_name(folder):
    las = survey()
    cloud = puncta.read(saved(las, "in.las"), fields="x,y,z,return_number,classification")
    assert cloud.fields == ("X", "Y", "Z", "bit_fields", "raw_classification")
    puncta.write("out.las", cloud)
    again = laspy.read("out.las")
    assert np.array_equal(again.classification, las.classification) and not again.red.any()
    with pytest.raises(ValueError, match="read-only"):
        cloud["return_number"][:] = 1


@pytest.mark.parametrize("loss", [[], ["--precision", "0.2"], ["--fields", "x,y,z"]])
def test_copc_stays_copc_in_its_order(folder, cli, loss):
    Path("in.copc.laz").write_bytes(copc())
    cli("encode", "in.copc.laz", "--effort", "fast", *loss)
    assert cli("decode", "in.copc.pnc", "-o", "out/").status == 0
    expected = puncta.read("in.copc.pnc")
    with laspy.CopcReader.open("out/in.copc.laz") as reader:
        assert np.array_equal(np.sort(reader.query().X), np.sort(expected["X"]))
        corner = reader.query(laspy.Bounds(np.full(3, 11.0), np.full(3, 21.0)))
    assert len(corner) == (expected.positions >= 11).all(axis=1).sum() > 200


def test_rounded_points_stay_in_their_copc_nodes(folder, tile_records):
    tile_records(1100)
    Path("in.copc.laz").write_bytes(copc())
    puncta.encode_file("in.copc.laz", precision=0.3, effort="fast")
    puncta.decode_file("in.copc.pnc", "out.copc.laz")
    before, after = laspy.read("in.copc.laz"), laspy.read("out.copc.laz")
    cells = np.indices((2, 2, 2)).reshape(3, -1).T.repeat(400, axis=0)
    assert np.abs(after.xyz - 10 * cells - 5).max() == 5
    assert 0.14 < np.abs(after.xyz - before.xyz).max() <= 0.15 + 1e-9
    assert np.array_equal(after.gps_time, before.gps_time)
    assert_true_header(after)
    with pytest.raises(FormatError, match=r"plain \.laz"):
        puncta.write("unmended.copc.laz", puncta.read("in.copc.pnc"))


@pytest.mark.parametrize("name", ["in.las", "in.copc.laz"])
def test_records_left_over_from_copc_do_not_make_copc(folder, name):
    las = survey(7)
    las.vlrs.append(laspy.VLR("copC", 1, "", bytes(160)))
    data = saved(las, name).read_bytes().replace(b"copC", b"copc")
    Path(name).write_bytes(data)
    with pytest.raises(FormatError, match=r"plain \.laz"):
        puncta.write("out.copc.laz", puncta.read(name))
    stream = puncta.encode_file(name, effort="fast").target
    Path("out").mkdir()
    assert puncta.decode_file(stream, "out").target.name == name.replace(".copc", "")
    puncta.write(f"again{name[-4:]}", puncta.read(name))
    assert Path(f"again{name[-4:]}").read_bytes() == data


def test_copc_out_of_order_is_plain_laz(folder, cli):
    Path("in.copc.laz").write_bytes(copc())
    cloud = puncta.read("in.copc.laz")
    for rows in (slice(None, None, -1), slice(5, None)):
        changed = Cloud.from_records(cloud.records[rows], cloud.layout, cloud.tail)
        puncta.write("out.laz", changed, force=True)
        again = laspy.read("out.laz")
        assert [record.user_id for record in (*again.vlrs, *again.evlrs)] == ["mine"]
        assert again.points.array.tobytes() == changed.records.tobytes()
        with pytest.raises(FormatError, match=r"plain \.laz"):
            puncta.write("out.copc.laz", changed)
    cli("encode", "in.copc.laz", "--reorder", "--fields", "x,y,z", "--effort", "fast")
    assert cli("decode", "in.copc.pnc").status == 0
    assert_true_header(laspy.read("in.laz"))


@pytest.mark.parametrize("name", ["in.las", "in.laz"])
@pytest.mark.parametrize("kept", [3, 200, 400, 2000, -70, -2])
def test_a_short_file_is_refused(folder, cli, name, kept):
    las = survey(6, 100)
    las.evlrs = VLRList([laspy.VLR("mine", 7, "", b"kept")])
    Path(name).write_bytes(saved(las, name).read_bytes()[:kept])
    status, _, error = cli("encode", name)
    assert status == 1 and error.startswith(f"puncta: {name}: ") and error.count("\n") == 1
    assert "cut short" in error or kept == 3
    assert not Path("in.pnc").exists()


@pytest.mark.parametrize("counted", [0, 50_000])
def test_points_that_the_header_does_not_count_are_not_dropped(folder, counted):
    for name in "in.las", "in.laz":
        data = bytearray(saved(survey(0, 50_100), name).read_bytes())
        struct.pack_into("<I", data, 107, counted)
        Path(name).write_bytes(data)
    with pytest.raises(FormatError, match="more compressed points than the header's"):
        puncta.read("in.laz")
    with pytest.raises(FormatError, match=r"the bytes after the points.*--allow-loss"):
        puncta.write("out.ply", puncta.read("in.las"))


def test_what_laszip_leaves_after_the_points_is_no_loss(folder):
    data = saved(survey(0), "in.laz").read_bytes()
    start = struct.unpack_from("<I", data, 96)[0]
    piped = data[:start] + b"\xff" * 8 + data[start + 8 :] + data[start : start + 8]
    indexed = data + struct.pack("<H16sHQ32s", 0, b"LAStools", 30, 4, b"") + b"LASX"
    for variant in piped, indexed:
        Path("in.laz").write_bytes(variant)
        puncta.write("out.ply", puncta.read("in.laz"), force=True)
        assert len(puncta.read("out.ply")) == 3000


@pytest.mark.parametrize("point_format", [2, 3, 8, 10])
@pytest.mark.parametrize("between", [".ply", ".pcd"])
def test_las_goes_through_another_format_and_back(folder, point_format, between):
    height = laspy.ExtraBytesParams("height", "i2", scales=np.array([0.5]), offsets=np.array([1]))
    las = survey(point_format, extras=[height])
    if point_format == 10:
        las.wavepacket_offset >>= 32
    puncta.write(f"mid{between}", puncta.read(saved(las, "in.las")))
    middle = puncta.read(f"mid{between}")
    assert np.array_equal(middle.positions, las.xyz)
    puncta.write("out.laz", middle)
    again = laspy.read("out.laz")
    assert again.point_format.id == point_format and again.vlrs[-1].string == FEET
    assert np.abs(again.xyz - las.xyz).max() < 1e-8
    for name in list(las.point_format.dimension_names)[3:]:
        assert np.array_equal(again[name], las[name]), name
    assert_true_header(again)


def test_a_new_las_file_follows_the_conventions(folder, hill):
    puncta.write("hill.pcd", hill)
    puncta.write("out.las", puncta.read("hill.pcd"))
    las = laspy.read("out.las")
    assert (las.point_format.id, str(las.header.version)) == (2, "1.2")
    assert np.array_equal(las.xyz, hill.positions) and set(las.return_number) == {1}
    assert np.array_equal(las.red, hill["red"].astype(int) * 256)
    puncta.write("out.ply", puncta.read("out.las"))
    assert puncta.read("out.ply")["red"].tobytes() == hill["red"].tobytes()


@pytest.mark.parametrize(("time", "is_standard"), [(3e5, False), (3e8, True), (-2e7, True)])
def test_a_new_las_file_says_which_kind_of_time_it_has(folder, time, is_standard):
    puncta.write("out.las", Cloud([[1, 2, 3]], gps_time=[time]))
    assert laspy.read("out.las").header.global_encoding.gps_time_type == is_standard


def test_what_las_cannot_hold_needs_permission(folder):
    xyz = np.random.default_rng(0).random((50, 3)) * 100
    cloud = Cloud(xyz, intensity=xyz[:, 0], normal=xyz.astype("f4"), Classification=[40] * 50)
    with pytest.raises(FormatError, match=r"precision of 'x'.*--allow-loss"):
        puncta.write("out.las", cloud)
    cloud.records["x"][0] = np.nan
    puncta.write("out.las", cloud, allow_loss=True)
    las = laspy.read("out.las")
    assert np.abs(las.xyz - xyz[1:]).max() < 1e-7 and set(las.classification) == {40}
    assert np.array_equal(las.intensity_2, xyz[1:, 0])
    assert np.array_equal(las.normal_2, cloud["normal"][1:, 2])


def test_a_field_that_is_added_keeps_the_header(folder):
    las = survey(0)
    cloud = puncta.read(saved(las, "in.las"))
    records = np.zeros(len(cloud), [*cloud.records.dtype.descr, ("tree", "<u4")])
    records[list(cloud.fields)], records["tree"] = cloud.records, 9
    puncta.write("out.las", Cloud.from_records(records, cloud.layout, cloud.tail))
    again = laspy.read("out.las")
    assert np.array_equal(again.points.array[list(cloud.fields)], cloud.records)
    assert set(again.tree) == {9} and again.vlrs[0].string == FEET
