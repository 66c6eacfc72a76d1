"""Random changes to a mesh's shape, like the differences between reconstruction pipelines.

Lengths are in voxels.
"""

import math
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.transform import Rotation

from puncta.meshes.mesh import Mesh
from puncta.meshes.voxel_table import AXIS_BITS
from puncta.training.chance import happens, log_uniform, waves

WELD_STEP = 1 / 256
MOST_FACES = 160_000
QUARTERS = np.array([[0, 3, 5], [3, 1, 4], [5, 4, 2], [3, 4, 5]])
"""A triangle's four parts, among its corners and then the middles of its sides."""


class Network(NamedTuple):
    """A mesh's corners, joined into shared vertices."""

    vertices: np.ndarray
    faces: np.ndarray

    @classmethod
    def of(cls, mesh: Mesh, step: float = WELD_STEP) -> Self:
        """Corners in one cell of side `step` become one vertex, at their mean."""
        corners = mesh.corners.reshape(-1, 3)
        keys = np.floor(corners / step).astype(np.int64) @ (1 << AXIS_BITS * np.arange(3))
        _, vertex_of, counts = np.unique(keys, return_inverse=True, return_counts=True)
        return cls(_sums(vertex_of, corners) / counts[:, None], vertex_of.reshape(-1, 3))

    def smoothed(self, values: np.ndarray, rounds: int) -> np.ndarray:
        """Values at the vertices, each moved `rounds` times halfway to its neighbours' mean."""
        starts, ends = self.faces.ravel(), np.roll(self.faces, 1, axis=1).ravel()
        weights = 0.5 / np.bincount(starts)[starts]
        half_mean = csr_array((weights, (starts, ends)), shape=(len(values), len(values)))
        for _ in range(rounds):
            values = values / 2 + half_mean @ values
        return values

    def normals(self, mesh: Mesh) -> np.ndarray:
        sums = _sums(self.faces.ravel(), np.repeat(mesh.area_vectors(), 3, axis=0))
        return sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)


def _sums(groups: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.stack([np.bincount(groups, column) for column in rows.T], axis=1)


def placed_part(mesh: Mesh, rng: np.random.Generator, area: float, whole_area: float) -> Mesh:
    """A turned piece of about `area`, from the mesh scaled so that all of it has `whole_area`."""
    areas = mesh.areas()
    shares = areas / areas.sum()
    centres = mesh.corners.mean(axis=1)
    centre = centres[rng.choice(len(centres), p=shares)]
    nearest = np.argsort(np.linalg.norm(centres - centre, axis=1))
    count = np.searchsorted(np.cumsum(shares[nearest]), area / whole_area) + 1
    part = mesh.with_faces(np.sort(nearest[:count]))
    turned = _rotation(rng).apply((part.corners - centre).reshape(-1, 3))
    return replace(part, corners=turned.reshape(-1, 3, 3) * math.sqrt(whole_area / areas.sum()))


def _rotation(rng: np.random.Generator) -> Rotation:
    if happens(rng, 0.5):
        return Rotation.from_quat(rng.normal(size=4))
    # Upright, with the longest runs of the surface along an axis. That axis is usually y.
    heading = rng.uniform(0, 360) if happens(rng, 0.85) else 0
    tip = rng.choice([0, 0, 90, -90])
    return Rotation.from_euler("xyx", [rng.choice([0, -90]), heading, tip], degrees=True)


def reshaped(mesh: Mesh, rng: np.random.Generator) -> Mesh:
    """The mesh with its own facets, coarser ones or none, and perhaps with folds and bumps."""
    finish = rng.choice(["own", "coarse", "smooth", "fine"], p=[0.4, 0.1, 0.3, 0.2])
    if finish == "coarse":
        mesh = _coarsened(mesh, log_uniform(rng, 4, 20))
    elif finish != "own":
        mesh = _rounded(mesh, log_uniform(rng, 3, 10) if finish == "smooth" else 3, rng)
    elif happens(rng, 0.6):
        return mesh
    network = Network.of(mesh)
    heights = np.zeros(len(network.vertices))
    if happens(rng, 0.45):
        heights += _folds(network.vertices, rng)
    if happens(rng, 0.8 if finish == "fine" else 0.3):
        bumps = network.smoothed(rng.normal(size=len(heights)), int(rng.integers(0, 8)))
        heights += bumps / bumps.std() * log_uniform(rng, 0.04, 0.5)
    vertices = network.vertices + heights[:, None] * network.normals(mesh)
    return replace(mesh, corners=vertices[network.faces])


def _folds(vertices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Heights of ridges like cloth's: long in one direction, and only in places."""
    wavelength = log_uniform(rng, 20, 90)
    stretched = vertices * rng.permutation([1, 1, 0.25])
    strength = waves(rng, vertices, 300).clip(0, 1)
    return waves(rng, stretched, wavelength) * strength * wavelength * rng.uniform(0.01, 0.06)


def _coarsened(mesh: Mesh, side: float) -> Mesh:
    network = Network.of(mesh, side)
    whole = (network.faces != np.roll(network.faces, 1, axis=1)).all(axis=1)
    coarse = replace(mesh, corners=network.vertices[network.faces]).with_faces(whole)
    return coarse if coarse.areas().sum() > mesh.areas().sum() / 2 else mesh


def _rounded(mesh: Mesh, side: float, rng: np.random.Generator) -> Mesh:
    """Subdivide until faces are about `side` wide, and smooth away the old facets."""
    mean_area = mesh.areas().mean()
    rounds = int(rng.integers(1, 4))
    while mean_area > side**2 and 4 * len(mesh.corners) <= MOST_FACES:
        mesh = replace(
            mesh,
            corners=_quartered(mesh.corners),
            paint=_quartered(mesh.paint),
            texture_of_face=np.repeat(mesh.texture_of_face, 4),
        )
        mean_area, rounds = mean_area / 4, 2 * rounds
    network = Network.of(mesh)
    return replace(mesh, corners=network.smoothed(network.vertices, min(rounds, 16))[network.faces])


def _quartered(at_corners: np.ndarray) -> np.ndarray:
    middles = (at_corners + np.roll(at_corners, -1, axis=1)) / 2
    parts = np.concatenate([at_corners, middles], axis=1)[:, QUARTERS]
    return parts.reshape(-1, *at_corners.shape[1:])
