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
from puncta.training.bodies import MARGIN, Voxeliser, random_voxeliser
from puncta.training.chance import happens, log_uniform, waves
from puncta.training.examples import files_in, pick
from puncta.training.scenes import ground_height, random_scene
from puncta.training.sensors import Sensor, random_pose, random_sensor, simulated_sweep
from puncta.training.shapes import placed_part, reshaped
from puncta.training.unifhid.references import as_decoded, mispredicted, rippled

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

    def shape(
        self, rng: np.random.Generator, kind: str | None = None, share: float = 1
    ) -> tuple[Mesh, Voxeliser]:
        """With that `share` of the usual number of voxels."""
        mesh, voxeliser = self.meshes[rng.integers(len(self.meshes))], random_voxeliser(rng, kind)
        area = share * rng.uniform(*SURFACE_POINTS) / max(voxeliser.voxels_per_area, 0.7)
        whole = log_uniform(rng, area / share, GREATEST_AREA)
        whole = area / share if happens(rng, 0.4) else whole
        mesh = placed_part(bent(mesh, rng) if happens(rng, 0.8) else mesh, rng, area, whole)
        mesh = reshaped(mesh, rng)
        corners = mesh.corners - mesh.corners.min(axis=(0, 1)) + MARGIN + rng.random(3)
        return replace(mesh, corners=corners), voxeliser

    def surface(self, rng: np.random.Generator, kind: str | None = None) -> Frame:
        mesh, voxeliser = self.shape(rng, kind)
        return Frame(voxeliser.run(mesh).positions.T.copy())

    def moving_surface(self, rng: np.random.Generator, height: int) -> Frame:
        """The frame before was coded as suits `height` guessed levels, and moved imperfectly."""
        mesh, voxeliser = self.shape(rng, share=0.4 if height < 2 else 1)
        speed = log_uniform(rng, 0.05, 1) if happens(rng, 0.25) else 1
        turn = Rotation.from_rotvec(rng.normal(0, 0.04 * speed**3, 3))
        corners = turn.apply(rippled(rng, mesh.corners.reshape(-1, 3), speed))
        shift = rng.normal(0, speed / 2, 3) + np.ceil(MARGIN - corners.min(axis=0))
        voxels = voxeliser.run(replace(mesh, corners=(corners + shift).reshape(-1, 3, 3))).positions
        earlier = turn.inv().apply(as_decoded(rng, voxels, height) - shift)
        earlier = mispredicted(rng, earlier, speed, height)
        return Frame(voxeliser.run(mesh).positions.T.copy(), earlier.T.astype(np.float32, "C"))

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
