"""Normals from planes fitted to each point's neighbours."""

import math

import numpy as np

from puncta.geometry.kd_tree import Search, Tree, find_nearest, new_search
from puncta.geometry.matching import batches_of
from puncta.jit import inline, kernel
from puncta.workers import Workers

Vector = tuple[float, float, float]
Matrix = tuple[Vector, Vector, Vector]

PLANE_NEIGHBOURS = 12
NEGLIGIBLE = 1e-12


def estimate_normals(tree: Tree, at: np.ndarray, workers: Workers) -> np.ndarray:
    """Unit normals at some positions, turned away from the centre of the tree's cloud."""
    centre = np.einsum("pk->k", tree.points) / len(tree.points)

    def estimate_batch(batch: np.ndarray) -> np.ndarray:
        normals = np.empty_like(batch)
        _fit_planes(tree, batch, centre, new_search(PLANE_NEIGHBOURS), normals)
        return normals

    return np.concatenate(workers.map(estimate_batch, batches_of(at)))


@kernel
def _fit_planes(
    tree: Tree, positions: np.ndarray, centre: np.ndarray, search: Search, normals: np.ndarray
) -> None:
    for point in range(len(positions)):
        count = find_nearest(tree, positions[point], search, False)
        normal = _thinnest_direction(_scatter_matrix(tree.points, search.found[:count]))
        is_outward = _dot(normal, _offset(positions[point], centre)) >= 0
        for axis in range(3):
            normals[point, axis] = normal[axis] if is_outward else -normal[axis]


@inline
def _scatter_matrix(points: np.ndarray, near: np.ndarray) -> Matrix:
    """The covariance of some points, scaled to a trace of 1."""
    sx = sy = sz = xx = xy = xz = yy = yz = zz = 0.0
    for place in near:
        x, y, z = _offset(points[place], points[near[0]])
        sx, sy, sz = sx + x, sy + y, sz + z
        xx, xy, xz, yy, yz, zz = (
            xx + x * x,
            xy + x * y,
            xz + x * z,
            yy + y * y,
            yz + y * z,
            zz + z * z,
        )
    n = len(near)
    xx, yy, zz = xx - sx * sx / n, yy - sy * sy / n, zz - sz * sz / n
    xy, xz, yz = xy - sx * sy / n, xz - sx * sz / n, yz - sy * sz / n
    scale = 1 / max(xx + yy + zz, 1e-300)
    return _times((xx, xy, xz), scale), _times((xy, yy, yz), scale), _times((xz, yz, zz), scale)


@inline
def _thinnest_direction(matrix: Matrix) -> Vector:
    """The eigenvector of the least eigenvalue, from the cubic's trigonometric solution."""
    a, b, c = _less_diagonal(matrix, 1 / 3)
    spread = math.sqrt((_dot(a, a) + _dot(b, b) + _dot(c, c)) / 6)
    cosine = _dot(a, _cross(b, c)) / max(2 * spread**3, NEGLIGIBLE)
    angle = (math.acos(min(max(cosine, -1.0), 1.0)) + 2 * math.pi) / 3
    a, b, c = _less_diagonal(matrix, 1 / 3 + 2 * spread * math.cos(angle))
    normal = _longest(_cross(a, b), _cross(b, c), _cross(c, a))
    if _dot(normal, normal) < NEGLIGIBLE:  # the points are on a line: any direction across it
        x, y, z = _longest(a, b, c)
        normal = _longest((0.0, z, -y), (-z, 0.0, x), (y, -x, 0.0))
    if _dot(normal, normal) < NEGLIGIBLE:
        return 0.0, 0.0, 1.0
    return _times(normal, 1 / math.sqrt(_dot(normal, normal)))


@inline
def _less_diagonal(matrix: Matrix, shift: float) -> Matrix:
    a, b, c = matrix
    return (a[0] - shift, a[1], a[2]), (b[0], b[1] - shift, b[2]), (c[0], c[1], c[2] - shift)


@inline
def _longest(a: Vector, b: Vector, c: Vector) -> Vector:
    longer = a if _dot(a, a) >= _dot(b, b) else b
    return longer if _dot(longer, longer) >= _dot(c, c) else c


@inline
def _offset(a: np.ndarray, b: np.ndarray) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def _times(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inline
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
