import numpy as np
import pytest

from puncta.cloud import Cloud, Layout, position_fields
from puncta.errors import SettingsError

XYZ = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_arrays_keep_their_values_and_types():
    normal = np.array([[1, 2], [3, 4]], ">f8")
    cloud = Cloud(XYZ, label=[7, 8], seen=[True, False], normal=normal)
    assert cloud.fields == ("x", "y", "z", "label", "seen", "normal")
    assert cloud.records.dtype.descr[3:] == [
        ("label", "<i8"),
        ("seen", "|b1"),
        ("normal", "<f8", (2,)),
    ]
    assert cloud.positions.dtype == np.float32
    assert cloud.positions.tolist() == [[0, 1, 2], [3, 4, 5]]
    assert cloud["normal"].tolist() == [[1, 2], [3, 4]]
    assert (len(cloud), cloud.layout, cloud.tail) == (2, None, b"")
    assert "label" in cloud
    assert "red" not in cloud


def test_repr_names_the_fields():
    cloud = Cloud(XYZ[:1], uv=np.zeros((1, 2), np.uint8))
    assert repr(cloud) == "<Cloud of 1 point: x float32, y float32, z float32, uv uint8[2]>"


def test_an_empty_list_is_an_empty_cloud():
    assert Cloud([]).positions.shape == (0, 3)


@pytest.mark.parametrize(
    ("xyz", "fields", "cause"),
    [
        (np.zeros((3, 2)), {}, r"\(n, 3\)"),
        ([1, 2, 3], {}, r"\(n, 3\)"),
        ([[1, 2, 3], [4]], {}, "every row"),
        (XYZ > 0, {}, "not bool"),
        ([["a", "b", "c"]], {}, "holds str"),
        (XYZ, {"label": [1, 2, 3]}, "there are 2 points"),
        (XYZ, {"label": 1}, "there are 2 points"),
        (XYZ, {"label": [None, 1]}, "holds object"),
        (XYZ, {"label": [1j, 2j]}, "holds complex"),
        (XYZ, {"label": np.zeros((2, 2, 2))}, "one value or a row"),
        (XYZ, {"label": np.zeros((2, 0))}, "one value or a row"),
        (XYZ, {"x": [1, 2]}, "cannot be named 'x'"),
    ],
)
def test_bad_arrays_are_refused(xyz, fields, cause):
    with pytest.raises(SettingsError, match=cause):
        Cloud(xyz, **fields)


def test_records_become_packed_and_little_endian():
    records = np.array([(1, 2.5)], np.dtype([("a", "u1"), ("b", ">f4")], align=True))
    cloud = Cloud.from_records(records, Layout("ply", b"head"), b"tail")
    assert cloud.records.tobytes() == b"\x01\x00\x00\x20\x40"
    assert (cloud.layout, cloud.tail) == (Layout("ply", b"head"), b"tail")
    assert np.shares_memory(Cloud.from_records(cloud.records).records, cloud.records)
    with pytest.raises(SettingsError, match="no x, y and z"):
        _ = cloud.positions
    with pytest.raises(KeyError, match="has a, b"):
        cloud["c"]
    with pytest.raises(SettingsError, match="named fields"):
        Cloud.from_records(XYZ)


@pytest.mark.parametrize(
    ("names", "found"),
    [("zyx", ("x", "y", "z")), ("XYZ", ("X", "Y", "Z")), ("XxYz", ("x", "Y", "z")), ("xy", None)],
)
def test_positions_are_found_in_any_letter_case(names, found):
    assert position_fields(np.dtype([(name, "f4") for name in names])) == found
