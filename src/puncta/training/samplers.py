"""The ways in which captures get from a surface to voxels, other than the conservative one."""

import math
from functools import partial

import numpy as np

from puncta.jit import inline, kernel
from puncta.meshes.mesh import Mesh
from puncta.meshes.surface import Surface, colour_at, position_at, surface_of
from puncta.meshes.voxel_table import Voxels, VoxelTable, deposit, gather_voxels
from puncta.meshes.voxelize import VOXELS_PER_AREA


def rasterise(
    mesh: Mesh,
    subsamples: int,
    *,
    dominant_only: bool = False,
    bilinear: bool = True,
    keep_last: bool = False,
) -> Voxels:
    """Cast `subsamples`² rays through each cell along each axis, or the one a face turns to."""
    facing = np.abs(mesh.area_vectors())
    axes = facing.argmax(axis=1)[:, None] == np.arange(3) if dominant_only else facing > 0
    fill = partial(_rasterise, surface_of(mesh, bilinear), axes, subsamples)
    return gather_voxels(fill, 1.1 * facing.sum(), keep_last)


def scatter(
    mesh: Mesh,
    rng: np.random.Generator,
    density: float,
    *,
    roughness: float = 0.0,
    bilinear: bool = True,
    keep_last: bool = False,
) -> Voxels:
    """Sample `density` points to a unit of area, with noise of `roughness` along the normal."""
    areas = mesh.areas()
    faces = np.repeat(np.arange(len(areas)), rng.poisson(areas * density))
    spots = rng.random((len(faces), 2), np.float32)
    heights = rng.standard_normal(len(faces), np.float32) * np.float32(roughness)
    normals = mesh.area_vectors() / np.maximum(areas, 1e-12)[:, None]
    fill = partial(_scatter, surface_of(mesh, bilinear), normals, faces, spots, heights)
    expected = min(len(faces), (VOXELS_PER_AREA + 4 * roughness) * areas.sum())
    return gather_voxels(fill, 1.1 * expected, keep_last)


def halve(voxels: Voxels) -> Voxels:
    """The next coarser grid, where each voxel has the plain mean of its children's colours."""
    fill = partial(_merge, voxels.positions // 2, voxels.colours)
    return gather_voxels(fill, len(voxels.positions) / 2)


@inline
def _ray_span(surface: Surface, face: int, axis: int, subsamples: int) -> range:
    """The rays that can meet a face. Ray i passes through (i + 0.5) / subsamples - 0.5."""
    corners = surface.corners
    a, b, c = corners[face, 0, axis], corners[face, 1, axis], corners[face, 2, axis]
    first = math.ceil((min(a, b, c) + 0.5) * subsamples - 0.5)
    return range(first, math.floor((max(a, b, c) + 0.5) * subsamples - 0.5) + 1)


@kernel
def _rasterise(surface: Surface, axes: np.ndarray, subsamples: int, table: VoxelTable) -> None:
    corners = surface.corners
    for face in range(len(corners)):
        for axis in range(3):
            if not axes[face, axis]:
                continue
            across, down = (axis + 1) % 3, (axis + 2) % 3
            u, v = corners[face, 0, across], corners[face, 0, down]
            u1, v1 = corners[face, 1, across] - u, corners[face, 1, down] - v
            u2, v2 = corners[face, 2, across] - u, corners[face, 2, down] - v
            inverse = 1 / (u1 * v2 - u2 * v1)
            for column in _ray_span(surface, face, across, subsamples):
                du = (column + 0.5) / subsamples - 0.5 - u
                for row in _ray_span(surface, face, down, subsamples):
                    dv = (row + 0.5) / subsamples - 0.5 - v
                    s, t = (du * v2 - dv * u2) * inverse, (dv * u1 - du * v1) * inverse
                    if s >= 0 and t >= 0 and s + t <= 1:
                        position = position_at(surface, face, s, t)
                        deposit(table, position, colour_at(surface, face, s, t), 1.0)


@kernel
def _scatter(
    surface: Surface,
    normals: np.ndarray,
    faces: np.ndarray,
    spots: np.ndarray,
    heights: np.ndarray,
    table: VoxelTable,
) -> None:
    for sample in range(len(faces)):
        face, height = faces[sample], heights[sample]
        s, t = np.float64(spots[sample, 0]), np.float64(spots[sample, 1])
        if s + t > 1:
            s, t = 1 - s, 1 - t
        x, y, z = position_at(surface, face, s, t)
        normal = normals[face]
        position = x + height * normal[0], y + height * normal[1], z + height * normal[2]
        deposit(table, position, colour_at(surface, face, s, t), 1.0)


@kernel
def _merge(positions: np.ndarray, colours: np.ndarray, table: VoxelTable) -> None:
    for point in range(len(positions)):
        position, colour = positions[point], colours[point]
        where = float(position[0]), float(position[1]), float(position[2])
        deposit(table, where, (colour[0], colour[1], colour[2]), 1.0)
