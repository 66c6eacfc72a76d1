"""libE57Format, through pye57, writes the inputs and reads the outputs."""

from pathlib import Path

import numpy as np
import pytest
from pye57 import libe57

import puncta
from puncta.cloud import Cloud
from puncta.errors import FormatError
from puncta.formats.e57.pages import checksums

COUNT = 9001
PICTURE = bytes(range(256)) * 9 + b"odd"


def buffers_for(image, columns):
    buffers = libe57.VectorSourceDestBuffer()
    for name, values in columns.items():
        buffers.append(
            libe57.SourceDestBuffer(image, name, values, max(len(values), 1), True, False)
        )
    return buffers


def add_vector(image, parent, name, fields):
    """`fields` has, by name, the node's maker and the stored values."""
    prototype = libe57.StructureNode(image)
    for path, (make, _) in fields.items():
        prototype.set(path, make(image))
    parent.set(
        name,
        vector := libe57.CompressedVectorNode(image, prototype, libe57.VectorNode(image, True)),
    )
    columns = {path: np.array(values, "f8") for path, (_, values) in fields.items()}
    writer = vector.writer(buffers_for(image, columns))
    writer.write(len(next(iter(columns.values()))))
    writer.close()


def add_structure(image, parent, name, **numbers):
    parent.set(name, structure := libe57.StructureNode(image))
    for key, number in numbers.items():
        structure.set(key, libe57.FloatNode(image, number))
    return structure


def integers(random, low, high, scale=None):
    values = random.integers(low, high + 1, COUNT)
    if scale:
        return lambda image: libe57.ScaledIntegerNode(image, low, low, high, scale, 0.5), values
    return lambda image: libe57.IntegerNode(image, low, low, high), values


def doubles(values):
    return lambda image: libe57.FloatNode(image, 0.0), values


def make_file(name, scans=("scaled", "spherical", "double")):
    random, image = np.random.default_rng(0), libe57.ImageFile(name, "w")
    image.extensionsAdd("", libe57.E57_V1_0_URI)
    root = image.root()
    root.set("data3D", listed := libe57.VectorNode(image, True))
    kinds = {
        "scaled": {f"cartesian{a}": integers(random, -4999, 4999, 0.001) for a in "XYZ"}
        | {"colorRed": integers(random, 0, 65535), "returnCount": integers(random, 1, 1)}
        | {"rowIndex": integers(random, 0, 2**40), "intensity": integers(random, -3, 3, 0.1)},
        "spherical": {
            "sphericalRange": doubles(np.full(COUNT, 2.0)),
            "sphericalAzimuth": doubles(np.full(COUNT, np.pi / 2)),
            "sphericalElevation": doubles(np.zeros(COUNT)),
        },
        "double": {f"cartesian{a}": doubles(random.random(COUNT)) for a in "XYZ"}
        | {"colorRed": integers(random, 0, 255)},
    }
    for kind in scans:
        listed.append(scan := libe57.StructureNode(image))
        scan.set("name", libe57.StringNode(image, f"<{kind}> é"))
        add_vector(image, scan, "points", kinds[kind])
        add_structure(image, scan, "cartesianBounds", xMinimum=-9.0, xMaximum=9.0)
        if kind == "spherical":
            pose = add_structure(image, scan, "pose")
            add_structure(image, pose, "rotation", w=0.5**0.5, x=0.0, y=0.0, z=0.5**0.5)
            add_structure(image, pose, "translation", x=10.0, y=20.0, z=30.0)
            lines = add_structure(image, scan, "pointGroupingSchemes")
            add_vector(image, lines, "groups", {"pointCount": integers(random, 0, 99)})
    root.set("picture", blob := libe57.BlobNode(image, len(PICTURE)))
    blob.write(np.frombuffer(PICTURE, "u1").copy(), 0, len(PICTURE))
    image.close()
    return Path(name)


def content_of(path):
    """The whole tree as libE57 sees it."""

    def walk(node):
        if isinstance(node, libe57.BlobNode):
            return node.read_buffer().tobytes()
        if isinstance(node, libe57.CompressedVectorNode):
            prototype, count = libe57.StructureNode(node.prototype()), node.childCount()
            columns = {name: np.zeros(max(count, 1)) for name in walk(prototype)}
            reader = node.reader(buffers_for(image, columns))
            assert reader.read() == count
            reader.close()
            return {name: values[:count].tolist() for name, values in columns.items()}
        if isinstance(node, libe57.StructureNode | libe57.VectorNode):
            children = (node[number] for number in range(node.childCount()))
            return {child.elementName(): walk(child) for child in children}
        return node.rawValue() if isinstance(node, libe57.ScaledIntegerNode) else node.value()

    image = libe57.ImageFile(str(path), "r")
    content = walk(image.root())
    image.close()
    return content


def test_the_checksum_is_crc_32c():
    assert checksums(np.zeros((1, 8), "<u4")).tobytes() == bytes.fromhex("8a9136aa")


@pytest.mark.parametrize("scans", [("scaled", "spherical", "double"), ("scaled",), ()])
def test_all_content_comes_back(folder, scans):
    cloud = puncta.read(make_file("in.e57", scans))
    assert len(cloud) == COUNT * len(scans)
    puncta.write("out.e57", cloud)
    assert content_of("out.e57") == content_of("in.e57")


def test_positions_are_in_the_files_frame(folder):
    cloud = puncta.read(make_file("in.e57"), fields="x,y,z")
    stored = content_of("in.e57")["data3D"]["0"]["points"]["cartesianY"]
    assert np.array_equal(cloud.positions[:COUNT, 1], np.array(stored) * 0.001 + 0.5)
    assert np.allclose(cloud.positions[cloud["scan"] == 1], [8, 20, 30])
    with pytest.raises(FormatError, match=r"the images.*--allow-loss"):
        puncta.write("out.ply", cloud)
    puncta.write("out.ply", cloud, allow_loss=True)
    assert np.array_equal(puncta.read("out.ply").positions, cloud.positions)


def test_changed_points_get_a_true_header(folder):
    cloud = puncta.read(make_file("in.e57"))
    records = cloud.records[::-2].copy()
    records["x"] += 100
    puncta.write("out.e57", Cloud.from_records(records, cloud.layout, cloud.tail))
    content = content_of("out.e57")
    first, second, _ = content["data3D"].values()
    real = np.array(first["points"]["cartesianX"]) * 0.001 + 0.5
    assert np.allclose(real, records["x"][records["scan"] == 0])
    assert first["cartesianBounds"] == {"xMinimum": real.min(), "xMaximum": real.max()}
    assert "pointGroupingSchemes" not in second and content["picture"] == PICTURE


def test_precision_and_fields_reach_the_file(folder, cli):
    source = make_file("in.e57", ["scaled"])
    options = "--precision", "0.01", "--fields", "x,y,z,red", "--effort", "fast", "--verify"
    assert "steps of 0.01 (metres)" in cli("encode", source, *options).out
    cli("decode", "in.pnc", "-o", "out.e57")
    before, after = (content_of(name)["data3D"]["0"]["points"] for name in (source, "out.e57"))
    assert list(after) == ["cartesianX", "cartesianY", "cartesianZ", "colorRed"]
    assert np.abs(np.subtract(after["cartesianZ"], before["cartesianZ"])).max() == 5


def test_lossy_geometry_needs_one_frame(folder, cli):
    said = cli("encode", make_file("in.e57"), "--quality", "50", "--allow-loss")
    assert "each scan has its own" in said.err


@pytest.mark.parametrize("count", [0, 2500])
def test_a_new_file_holds_any_field(folder, hill, count):
    cloud = Cloud(
        hill.positions, **{c: hill[c] for c in ("red", "green", "blue")}, tree=-np.arange(2500)
    )
    cloud = Cloud.from_records(cloud.records[:count])
    puncta.write("out.e57", cloud)
    scan = content_of("out.e57")["data3D"]["0"]
    assert scan["points"]["puncta:tree"] == cloud["tree"].tolist()
    assert scan["colorLimits"]["colorRedMaximum"] == 255
    again = puncta.read("out.e57").records
    assert again.dtype == cloud.records.dtype and again.tobytes() == cloud.records.tobytes()


def test_damage_is_refused(folder):
    data = bytearray(make_file("in.e57").read_bytes())
    Path("short.e57").write_bytes(data[:-1024])
    with pytest.raises(FormatError, match="cut short"):
        puncta.read("short.e57")
    data[5000] ^= 1
    Path("in.e57").write_bytes(data)
    with pytest.raises(FormatError, match="page 4 fails its checksum"):
        puncta.read("in.e57")
