"""Positions to train UniFHiD on: whole surfaces and parts of them, sweeps and sparse scans."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from puncta import formats
from puncta.cloud import Cloud
from puncta.meshes import Mesh, load_mesh
from puncta.training.bodies import MARGIN, random_voxeliser
from puncta.training.chance import happens, log_uniform, waves
from puncta.training.examples import files_in, pick
from puncta.training.scenes import ground_height, random_scene
from puncta.training.sensors import Sensor, random_pose, random_sensor, simulated_sweep
from puncta.training.shapes import placed_part, reshaped

SURFACE_POINTS = 150_000, 350_000
GREATEST_AREA = 2_000_000


class Frame(NamedTuple):
    """Three rows of voxels, or of points about their sensor. `earlier` is the frame before."""

    positions: np.ndarray
    earlier: np.ndarray | None = None
    spacing: float = 1.0

    @classmethod
    def sparse(cls, positions: np.ndarray, earlier: np.ndarray | None = None) -> "Frame":
        """From a row for each point."""
        sample = positions[:: len(positions) // 500 + 1]
        gaps = KDTree(positions, balanced_tree=False).query(sample, 3)[0][:, 1:]
        spacing = float(np.median(gaps.min(1, where=gaps > 0, initial=9e9)))
        return cls(positions.T.copy(), None if earlier is None else earlier.T.copy(), spacing)


def bent(mesh: Mesh, rng: np.random.Generator) -> Mesh:
    """Stretched and bent as a whole, so that few meshes give many shapes at coarse levels."""
    corners = mesh.corners.reshape(-1, 3)
    corners = (corners - corners.mean(0)) * np.exp(rng.normal(0, 0.2, 3))
    for share in (1.2, 0.4):
        wavelength = share * float(np.ptp(corners, axis=0).max())
        bends = np.stack([waves(rng, corners, wavelength) for _ in range(3)], axis=1)
        corners = corners + bends * wavelength * rng.uniform(0, 0.05)
    return replace(mesh, corners=corners.reshape(-1, 3, 3))


class Clouds:
    """Draws from a folder that holds `meshes`, `scans` and `lidar`."""

    def __init__(self, folder: Path) -> None:
        self.meshes = [load_mesh(path) for path in files_in(folder / "meshes")]
        self.scans, self.sweeps = files_in(folder / "scans"), files_in(folder / "lidar")
        self.read = cache(lambda path: formats.read(path).positions.astype(np.float64))

    def surface(
        self, rng: np.random.Generator, kind: str | None = None, moves: bool = False
    ) -> Frame:
        mesh, voxeliser = self.meshes[rng.integers(len(self.meshes))], random_voxeliser(rng, kind)
        area = rng.uniform(*SURFACE_POINTS) / max(voxeliser.voxels_per_area, 0.7)
        whole = area if happens(rng, 0.4) else log_uniform(rng, area, GREATEST_AREA)
        mesh = placed_part(bent(mesh, rng) if happens(rng, 0.8) else mesh, rng, area, whole)
        mesh = reshaped(mesh, rng)
        corners = mesh.corners - mesh.corners.min(axis=(0, 1)) + MARGIN + rng.random(3)
        shapes = [corners]
        if moves:
            ripples = [waves(rng, corners, log_uniform(rng, 6, 40)) for _ in range(3)]
            shift = rng.uniform(-0.5, 0.5, 3) * rng.choice([0.2, 1, 1])
            shapes.append(corners + shift + np.stack(ripples, 2) * log_uniform(rng, 0.02, 0.5))
        now, *earlier = (
            voxeliser.run(replace(mesh, corners=each)).positions.T.copy() for each in shapes
        )
        return Frame(now, earlier[0] if moves else None)

    def sparse(self, rng: np.random.Generator) -> Frame:
        kind = rng.choice(["simulated", "sweep", "scan", "scattered"], p=[0.35, 0.4, 0.15, 0.1])
        if kind == "simulated":
            positions = Cloud.from_records(simulated_sweep(rng, usual_sensor(rng))).positions
        elif kind == "scattered":
            voxels = self.surface(rng, "sparse").positions.T
            positions = voxels + rng.uniform(-0.3, 0.3, voxels.shape) - rng.normal(0, 500, 3)
        else:
            positions = self.read(pick(rng, self.sweeps if kind == "sweep" else self.scans))
        positions = positions[np.isfinite(positions).all(1) & positions.any(1)]
        if kind == "scan" and happens(rng, 0.5):
            positions = positions[:, rng.permutation(3)] * rng.choice([-1, 1], 3)
        else:
            positions = Rotation.from_euler("z", rng.uniform(0, 360), True).apply(positions)
        return Frame.sparse(positions)

    def moving_sweep(self, rng: np.random.Generator) -> Frame:
        """The earlier sweep is already moved to where the sensor is now."""
        sensor, scene, now = usual_sensor(rng), random_scene(rng), random_pose(rng)
        advance = now.advance * happens(rng, 0.85)
        before = now._replace(x=now.x - advance, heading=now.heading - now.turn)
        sweeps = []
        for pose in now, before:
            records = simulated_sweep(rng, sensor, scene, pose._replace(advance=advance))
            place = pose.x, pose.y, ground_height(scene, float(pose.x), float(pose.y))
            turned = Rotation.from_euler("z", pose.heading).apply(
                Cloud.from_records(records).positions
            )
            sweeps.append((turned, np.array(place)))
        (positions, here), (earlier, there) = sweeps
        return Frame.sparse(positions, earlier + there - here + rng.normal(0, 0.01, 3))


def usual_sensor(rng: np.random.Generator) -> Sensor:
    return random_sensor(rng, int(rng.choice([32, 64, 64, 64, 128])))
