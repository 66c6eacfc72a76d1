"""Conservative voxelisation: each triangle is cut into the pieces that lie in single voxels.

Cutting into slabs along x, then rows along y, then cells along z visits only the voxels that the
triangle touches, and gives the area and the texels that each of them holds.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from puncta.errors import SettingsError
from puncta.jit import inline, kernel
from puncta.meshes.mesh import Mesh
from puncta.meshes.surface import Surface, colour_at, surface_of, texel_position
from puncta.meshes.voxel_table import (
    AXIS_BITS,
    Voxels,
    VoxelTable,
    cell_of,
    deposit,
    gather_voxels,
)

VOXELS_PER_AREA = 1.5
"""How many voxels a unit of surface touches, on average over its directions."""
MOST_VOXELS = 200_000_000
MOST_SUBDIVISIONS = 32
"""Bounds the colour samples of one voxel, however fine the texture."""
SLIVER = 1e-10
"""A piece of less area than this is rounding error along a voxel's edge."""

# A polygon's corners are rows of x, y, z, s, t. Six planes leave a triangle at most nine corners,
# and the rest of the room is for rounding, which can make a polygon slightly concave.
S, T = 3, 4
POLYGON_SHAPE = (24, 5)
TRIANGLE, SLAB, ROW, CELL, SPARE = range(5)


def voxelize_on_shared_grid(meshes: Iterable[Mesh], bits: int) -> Iterator[np.ndarray]:
    """Each mesh's records, on one grid whose longest side runs from 0 to 2^bits - 1.

    `meshes` is gone through twice: for the bounds, and for the voxels.
    """
    if not 1 <= bits <= AXIS_BITS:
        raise SettingsError(f"bits must be from 1 to {AXIS_BITS}, not {bits}")
    origin, extent = _bounding_cube(mesh.corners for mesh in meshes)
    scale = (2**bits - 1) / (extent or 1)
    for mesh in meshes:
        voxels = voxelize(replace(mesh, corners=(mesh.corners - origin) * scale))
        if not len(voxels.positions):
            raise SettingsError("a mesh has no surface: all its triangles are lines or points")
        yield voxels.records(mesh.has_colour)


def voxelize(mesh: Mesh, bilinear: bool = False) -> Voxels:
    """The voxels that a mesh in grid units touches, with the surface's mean colour in each."""
    areas = mesh.areas()
    expected = VOXELS_PER_AREA * areas.sum()
    if expected > MOST_VOXELS:
        raise SettingsError(f"that grid would give about {expected:,.0f} voxels: use fewer bits")
    polygons = np.empty((SPARE + 1, *POLYGON_SHAPE))
    fill = partial(_cut_into_voxels, surface_of(mesh, bilinear), areas, polygons)
    return gather_voxels(fill, 1.2 * expected)


def _bounding_cube(corner_sets: Iterable[np.ndarray]) -> tuple[np.ndarray, float]:
    bounds = np.array([(corners.min((0, 1)), corners.max((0, 1))) for corners in corner_sets])
    return bounds.min((0, 1)), float(np.ptp(bounds, axis=(0, 1)).max())


@kernel
def _cut_into_voxels(
    surface: Surface, areas: np.ndarray, polygons: np.ndarray, table: VoxelTable
) -> None:
    for face in range(len(areas)):
        for corner in range(3):
            for axis in range(3):
                polygons[TRIANGLE, corner, axis] = surface.corners[face, corner, axis]
            polygons[TRIANGLE, corner, S] = corner == 1
            polygons[TRIANGLE, corner, T] = corner == 2
        in_triangle = 3
        for x in _cells(polygons[TRIANGLE], in_triangle, 0):
            in_slab, in_triangle = _cut_off(polygons, TRIANGLE, in_triangle, x + 0.5)
            for y in _cells(polygons[SLAB], in_slab, 1):
                in_row, in_slab = _cut_off(polygons, SLAB, in_slab, y + 0.5)
                for z in _cells(polygons[ROW], in_row, 2):
                    in_cell, in_row = _cut_off(polygons, ROW, in_row, z + 0.5)
                    red, green, blue, share = _integrate(surface, face, polygons[CELL], in_cell)
                    area = share * areas[face]
                    if area > SLIVER * min(areas[face], 1.0):
                        mean = red / share, green / share, blue / share
                        deposit(table, (float(x), float(y), float(z)), mean, area)


@inline
def _cells(polygon: np.ndarray, corners: int, axis: int) -> range:
    if corners < 3:
        return range(0)
    least = most = polygon[0, axis]
    for corner in range(1, corners):
        least, most = min(least, polygon[corner, axis]), max(most, polygon[corner, axis])
    return range(cell_of(least), cell_of(most) + 1)


@inline
def _blend_corner(target: np.ndarray, start: np.ndarray, end: np.ndarray, share: float) -> None:
    for column in range(POLYGON_SHAPE[1]):
        target[column] = start[column] + share * (end[column] - start[column])


@inline
def _cut_off(polygons: np.ndarray, axis: int, corners: int, plane: float) -> tuple[int, int]:
    """Move the part of polygon `axis` below the plane to the next polygon. Returns both sizes."""
    whole, below, above = polygons[axis], polygons[axis + 1], polygons[SPARE]
    in_below = in_above = 0
    for corner in range(corners):
        if max(in_below, in_above) + 2 > POLYGON_SHAPE[0]:
            break
        start, end = whole[corner], whole[corner + 1 if corner + 1 < corners else 0]
        if start[axis] < plane:
            _blend_corner(below[in_below], start, start, 0.0)
            in_below += 1
        else:
            _blend_corner(above[in_above], start, start, 0.0)
            in_above += 1
        if (start[axis] < plane) != (end[axis] < plane):
            share = (plane - start[axis]) / (end[axis] - start[axis])
            _blend_corner(below[in_below], start, end, share)
            _blend_corner(above[in_above], start, end, share)
            in_below, in_above = in_below + 1, in_above + 1
    for corner in range(in_above):
        _blend_corner(whole[corner], above[corner], above[corner], 0.0)
    return in_below, in_above


@inline
def _integrate(
    surface: Surface, face: int, polygon: np.ndarray, corners: int
) -> tuple[float, float, float, float]:
    """The integrals of red, green, blue and one over a polygon, where the whole face has area 1."""
    red = green = blue = total = 0.0
    s, t = polygon[0, S], polygon[0, T]
    for corner in range(2, corners):
        s1, t1 = polygon[corner - 1, S] - s, polygon[corner - 1, T] - t
        s2, t2 = polygon[corner, S] - s, polygon[corner, T] - t
        steps = _subdivisions(surface, face, ((s, t), (s + s1, t + t1), (s + s2, t + t2)))
        weight = abs(s1 * t2 - s2 * t1) / steps**2
        # The centres of steps² equal triangles: those past the diagonal fold back, upside down.
        for i in range(steps):
            for j in range(steps):
                a, b = (i + 1 / 3) / steps, (j + 1 / 3) / steps
                if i + j >= steps:
                    a, b = 1 - a, 1 - b
                colour = colour_at(surface, face, s + a * s1 + b * s2, t + a * t1 + b * t2)
                red += weight * colour[0]
                green += weight * colour[1]
                blue += weight * colour[2]
                total += weight
    return red, green, blue, total


@inline
def _subdivisions(surface: Surface, face: int, spots: tuple[tuple[float, float], ...]) -> int:
    """Into how many parts to cut a triangle's sides so that none spans more than a texel."""
    span = 1.0
    last_u, last_v = texel_position(surface, face, spots[-1][0], spots[-1][1])
    for s, t in spots:
        u, v = texel_position(surface, face, s, t)
        span = max(span, abs(u - last_u), abs(v - last_v))
        last_u, last_v = u, v
    return math.ceil(min(span, MOST_SUBDIVISIONS))
