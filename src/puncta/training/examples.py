"""Clouds to train the exact coders on: from the training corpus, or from a user's own folder."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from puncta import formats
from puncta.cloud import Cloud
from puncta.codec.records import run_size
from puncta.codec.tile import TileSettings
from puncta.errors import SettingsError
from puncta.meshes import load_mesh
from puncta.training.bodies import varied_cloud
from puncta.training.chance import happens, log_uniform
from puncta.training.measures import measures
from puncta.training.trainer import Draw, Example
from puncta.values.morton import morton_codes

BODY_POINTS = 40_000, 100_000
SLICE_POINTS = 30_000, 90_000
COLOURS = "red", "green", "blue"


def files_in(folder: Path) -> list[Path]:
    files = sorted(path for path in folder.glob("*") if path.is_file())
    if not files:
        raise SettingsError(f"{folder}: has no files to train on")
    return files


def pick(rng: np.random.Generator, items: Sequence[Path]) -> Path:
    return items[int(rng.integers(len(items)))]


def stretch(rng: np.random.Generator, records: np.ndarray, most: float) -> np.ndarray:
    return records[rng.integers(max(len(records) - int(most), 0) + 1) :][: int(most)]


def with_positions(cloud: Cloud, positions: np.ndarray) -> Cloud:
    return Cloud(positions, **{name: cloud[name] for name in cloud.fields[3:]})


def regridded(rng: np.random.Generator, cloud: Cloud, least: float, most: float) -> Cloud:
    """Turned, and rounded to a step between those shares of its extent."""
    positions = np.nan_to_num(cloud.positions.astype(np.float64))
    if happens(rng, 0.5):
        positions = Rotation.random(None, rng).apply(positions)
    step = np.ptp(positions, axis=0).max() * log_uniform(rng, least, most)
    return with_positions(cloud, np.rint(positions / step).astype(np.int32))


class Corpus:
    """Draws from a folder that holds `meshes`, `scans` and `lidar`."""

    def __init__(self, folder: Path) -> None:
        self.meshes = [load_mesh(path) for path in files_in(folder / "meshes")]
        self.scans, self.sweeps = files_in(folder / "scans"), files_in(folder / "lidar")
        self.read = cache(formats.read)
        self.kinds: dict[Callable[[np.random.Generator], Example], float] = {
            self.body: 0.68,
            self.measured_body: 0.08,
            self.scan: 0.1,
            self.sweep: 0.14,
        }

    def __call__(self, rng: np.random.Generator) -> Example:
        return list(self.kinds)[rng.choice(len(self.kinds), p=list(self.kinds.values()))](rng)

    def body(self, rng: np.random.Generator) -> Example:
        mesh = self.meshes[rng.integers(len(self.meshes))]
        records = varied_cloud(mesh, rng, int(rng.uniform(*BODY_POINTS)), self.meshes)
        return records, TileSettings(reorder=True)

    def measured_body(self, rng: np.random.Generator) -> Example:
        """Off its grid, with generated fields, and in an order like that of a file of splats."""
        cells = Cloud.from_records(self.body(rng)[0]).positions
        cells = cells[rng.random(len(cells)) < rng.uniform(0.2, 0.6)]
        positions = cells + rng.normal(0, log_uniform(rng, 0.1, 2), cells.shape)
        positions = positions[np.argsort(morton_codes(cells.T >> rng.integers(4)), kind="stable")]
        cloud = Cloud(positions.astype(np.float32), **measures(rng, positions))
        return cloud.records, TileSettings(reorder=happens(rng, 0.3))

    def scan(self, rng: np.random.Generator) -> Example:
        records = self.read(pick(rng, self.scans)).records
        cloud = Cloud.from_records(stretch(rng, records, rng.uniform(*SLICE_POINTS)))
        if happens(rng, 0.5):
            colours = {
                name: cloud[other]
                for name, other in zip(COLOURS, rng.permutation(COLOURS), strict=True)
            }
            cloud = Cloud(cloud.positions, **colours)
        if happens(rng, 0.7):
            cloud = regridded(rng, cloud, 1 / 4000, 1 / 200)
        return cloud.records, TileSettings(reorder=happens(rng, 0.5))

    def sweep(self, rng: np.random.Generator) -> Example:
        records = self.read(pick(rng, self.sweeps)).records
        if happens(rng, 0.4) and (rings := {"ring", "channel"} & set(records.dtype.names or ())):
            records = records[np.argsort(records[rings.pop()], kind="stable")]
        cloud = Cloud.from_records(stretch(rng, records, rng.uniform(*SLICE_POINTS)))
        if happens(rng, 0.6):
            cloud = regridded(rng, cloud, 1e-5, 2e-3)
        return cloud.records, TileSettings(reorder=happens(rng, 0.3), follows_scanner=False)


def own_files(folder: Path, effort: str, reorder: bool) -> Draw:
    """Draws tiles from the point cloud files in a folder and below it."""
    sizes = {}
    for path in formats.clouds_in(folder):
        with formats.open_reader(path) as reader:
            sizes[path] = reader.count
    files = [path for path, size in sizes.items() if size]
    if not files:
        raise SettingsError(f"{folder}: has no point cloud files to train on")

    def draw(rng: np.random.Generator) -> Example:
        with formats.open_reader(pick(rng, files)) as reader:
            size = run_size(reader.count, reader.dtype)
            runs = reader.runs(size)
            for _ in range(rng.integers(-(-reader.count // size)) + 1):
                records = next(runs)
        return records, TileSettings(reorder=reorder, effort=effort)

    return draw
