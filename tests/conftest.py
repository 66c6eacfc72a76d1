from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import puncta
from puncta.cli import run
from puncta.cloud import Layout

# No deadline: the first example of a run may have to compile kernels.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

CORPUS = Path(__file__).parents[2] / "shared" / "corpus"


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """A module with work to `start_early` has its tests run last."""
    items.sort(key=lambda item: hasattr(item.module, "start_early"))
    if items and not config.option.collectonly and hasattr(items[-1].module, "start_early"):
        items[-1].module.start_early()


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="session")
def corpus():
    if not CORPUS.is_dir():
        pytest.skip("the corpus is not beside the repository")
    return CORPUS


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def cli(capsys):
    """Runs a command line in this process."""

    def command(*arguments):
        status = run([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return command


@pytest.fixture
def tile_records(monkeypatch):
    """Sets how many records the encoder puts in a tile, so that a small cloud has several."""
    return lambda count: monkeypatch.setattr("puncta.codec.records.MAX_TILE_RECORDS", count)


@pytest.fixture
def hill():
    """2,500 coloured voxels of a smooth surface, sorted by x, y and z."""
    x, y = np.mgrid[:50, :50].reshape(2, -1)
    z = np.rint(20 + 8 * np.sin(x / 9) * np.cos(y / 7))
    grain = np.random.default_rng(0).integers(0, 3, (3, len(x)))
    red, green, blue = (np.stack([4 * x, 4 * y, 6 * z]) + grain).astype(np.uint8)
    return puncta.Cloud(np.stack([x, y, z], 1).astype("f4"), red=red, green=green, blue=blue)


@pytest.fixture
def scan(folder, hill):
    """The hill as scan.ply in the working directory."""
    puncta.write("scan.ply", hill)
    return Path("scan.ply")


@pytest.fixture
def mesh(hill):
    """The hill's voxels, shuffled and some of them doubled, with faces that name them."""
    random = np.random.default_rng(1)
    records = hill.records[random.integers(0, len(hill), len(hill))]
    faces = np.zeros(40, [("corners", "u1"), ("indices", "<i4", 3)])
    faces["corners"], faces["indices"] = 3, random.integers(0, len(hill), (40, 3))
    head = "\n".join(
        [
            "ply\nformat binary_little_endian 1.0\ncomment a test mesh",
            f"element vertex {len(hill)}",
            *(f"property float {name}" for name in "xyz"),
            *(f"property uchar {name}" for name in ("red", "green", "blue")),
            "element face 40\nproperty list uchar int vertex_indices\nend_header\n",
        ]
    )
    return puncta.Cloud.from_records(records, Layout("ply", head.encode()), faces.tobytes())
