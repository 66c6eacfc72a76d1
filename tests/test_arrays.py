"""NumPy's files, written and read back by NumPy itself."""

from pathlib import Path

import numpy as np
import pytest

import puncta
from puncta.cloud import Cloud
from puncta.errors import FormatError

MATRIX = np.arange(120, dtype="f4").reshape(30, 4)
RECORDS = np.rec.fromarrays(MATRIX.T, [("X", ">f8"), ("Y", "f4"), ("Z", "i2"), ("höhe_λ", "u1")])


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
@pytest.mark.parametrize(
    "array",
    [
        MATRIX,
        MATRIX.astype(">i4"),
        np.asfortranarray(MATRIX),
        MATRIX.T,
        MATRIX.T.copy(),
        MATRIX.reshape(5, 6, 4),
        RECORDS,
    ],
)
def test_an_array_comes_back_byte_for_byte(folder, cli, array):
    np.save("in.npy", array)
    cloud = puncta.read("in.npy")
    assert np.array_equal(cloud.positions, MATRIX[:, :3])
    puncta.write("out.npy", cloud)
    assert Path("out.npy").read_bytes() == Path("in.npy").read_bytes()
    assert cli("encode", "in.npy", "--verify").status == 0


@pytest.mark.parametrize("array", [MATRIX, np.asfortranarray(MATRIX), MATRIX.T.copy()])
def test_a_matrix_keeps_its_form_with_fewer_values(folder, array):
    np.save("in.npy", array)
    cloud = puncta.read("in.npy", columns="x,y,z,intensity", fields="x,y,z")
    puncta.write("out.npy", Cloud.from_records(cloud.records[:20], cloud.layout))
    again = np.load("out.npy")
    assert np.array_equal(again if array.shape[0] == 30 else again.T, MATRIX[:20, :3])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_keeps_every_array(folder, cli, hill, save):
    arrays = {
        "normals": hill.positions[::-1] / 50,
        "pose": np.eye(4),
        "points": hill.positions,
        "label": hill["red"] > 9,
        "name": np.array("hill"),
    }
    save("in.npz", **arrays, extra=np.array([Trap()]))
    cloud = puncta.read("in.npz")
    assert cloud.fields == ("x", "y", "z", "normals", "label")
    assert cli("encode", "in.npz", "--precision", "1", "--effort", "fast", "--verify").status == 0
    assert cli("decode", "in.pnc", "-o", "out.npz").status == 0
    with np.load("out.npz") as again:
        assert again.files == [*arrays, "extra"]
        for name, array in arrays.items():
            assert again[name].dtype == array.dtype and np.array_equal(again[name], array)
    assert "the array 'pose': pass --allow-loss" in cli("decode", "in.pnc", "-o", "out.ply").err
    assert not Path("unpickled").exists()


def test_faces_hold_the_order(folder, cli, hill):
    np.savez("in.npz", vertices=hill.positions[::-1], faces=np.arange(30).reshape(10, 3))
    cli("encode", "in.npz", "--reorder", "--effort", "fast")
    assert np.array_equal(puncta.read("in.pnc").positions, hill.positions[::-1])
    assert "--allow-loss" in cli("encode", "in.npz", "--quality", "50", "--force").err


def test_objects_and_short_files_are_refused(folder):
    np.save("in.npy", np.array([Trap()]))
    with pytest.raises(FormatError, match="no array of numbers"):
        puncta.read("in.npy")
    assert not Path("unpickled").exists()
    np.save("in.npy", MATRIX)
    Path("in.npy").write_bytes(Path("in.npy").read_bytes()[:-1])
    with pytest.raises(FormatError, match="cut short"):
        puncta.read("in.npy")


def test_a_field_of_one_column_keeps_its_shape(folder):
    puncta.write("out.npz", Cloud(MATRIX[:, :3], weight=MATRIX[:, 3:]))
    assert np.array_equal(np.load("out.npz")["weight"], MATRIX[:, 3:])


def test_new_files_are_what_numpy_users_expect(folder, hill):
    puncta.write("bare.npy", Cloud(hill.positions))
    puncta.write("all.npy", hill)
    puncta.write("all.npz", hill)
    assert np.array_equal(np.load("bare.npy"), hill.positions)
    assert np.array_equal(np.load("all.npy"), hill.records)
    with np.load("all.npz") as archive:
        assert archive.files == ["points", "red", "green", "blue"]
        assert np.array_equal(archive["blue"], hill["blue"])
