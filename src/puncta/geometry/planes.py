"""Fits a plane to the shades of the 6x6x6 children around each node of a batch."""

import numpy as np

from puncta.geometry.neighbourhood import AROUND, CORNERS
from puncta.jit import inline
from puncta.nn.functions import flush
from puncta.nn.lanes import Floats, fma, most, sqrt, where
from puncta.nn.matrix import multiply
from puncta.nn.memory import get, put

OFFSETS = (2 * AROUND[:, None] + CORNERS - 0.5).reshape(-1, 3)
"""Of those children, from the node's middle. Their shades are the first rows of the work."""
MOMENTS, NORMAL, HEIGHTS, MASS, SPREAD, THICKNESS, PLANE_ROWS = 216, 232, 235, 243, 244, 245, 246


def moment_weights(window: list[float]) -> np.ndarray:
    x, y, z = OFFSETS.T
    a, b, c = np.array(window)[np.abs(OFFSETS.T).astype(np.int64)]
    terms = np.array([np.ones(len(x)), x, y, z, x * x, x * y, y * y, x * z, y * z, z * z])
    return np.pad(terms * (a * b * c), ((0, NORMAL - MOMENTS - len(terms)), (0, 0))).astype("f4")


# For the last level, whose shades are rough, and for those above it.
WINDOWS = np.array([moment_weights([0.958, 0.678, 0.339]), moment_weights([0.902, 0.395, 0.076])])
VARIANCES = np.array([2.9, 1.2], np.float32)  # of the windows
SLANT_SHARES = np.array([0.5, 0.75], np.float32)  # 1 if a surface fills every cell that it touches


@inline
def covariance(work: np.ndarray, term: int, each: Floats, a: Floats, b: Floats) -> Floats:
    return flush(get(work, MOMENTS + term) * each - a * b)


@inline
def thinnest_way(terms: tuple[Floats, ...]) -> tuple[Floats, Floats, Floats]:
    """The direction that a covariance's adjugate stretches most."""
    xx, xy, yy, xz, yz, zz = terms
    a, b, c = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
    ab, ac, bc = flush(xz * yz - xy * zz), flush(xy * yz - xz * yy), flush(xy * xz - xx * yz)
    u = (a >= b) * (a >= c)
    v = (1.0 - u) * (b >= c)
    w = 1.0 - u - v
    for _ in range(4):
        u, v, w = a * u + ab * v + ac * w, ab * u + b * v + bc * w, ac * u + bc * v + c * w
        u, v, w = flush(u), flush(v), flush(w)
        size = 1.0 / (sqrt(u * u + v * v + w * w) + 1e-9)
        u, v, w = u * size, v * size, w * size
    return u, v, w


@inline
def fit_planes(work: np.ndarray, is_coarse: int) -> None:
    """Leave the normal, each child's height over the plane, and half the surface's thickness."""
    weights, shape = (WINDOWS[is_coarse], 0, MOMENTS, 1), (NORMAL - MOMENTS, MOMENTS)
    multiply((work, MOMENTS, 1), weights, (work, 0, 1), shape, False)
    mass = get(work, MOMENTS)
    each = 1.0 / (mass + 1e-3)
    x, y = flush(get(work, MOMENTS + 1) * each), flush(get(work, MOMENTS + 2) * each)
    z = flush(get(work, MOMENTS + 3) * each)
    xx, xy = covariance(work, 4, each, x, x) + 0.01, covariance(work, 5, each, x, y)
    yy, xz = covariance(work, 6, each, y, y) + 0.01, covariance(work, 7, each, x, z)
    yz, zz = covariance(work, 8, each, y, z), covariance(work, 9, each, z, z) + 0.01
    u, v, w = thinnest_way((xx, xy, yy, xz, yz, zz))
    spread = u * (u * xx + 2.0 * (v * xy + w * xz)) + v * (v * yy + 2.0 * w * yz) + w * w * zz
    # The window pulls the mean towards the node's middle.
    level = (u * x + v * y + w * z) / most(1.0 - spread / VARIANCES[is_coarse], 0.7)
    level = where(mass > 0.0, level, 4.0)
    for axis, part in enumerate((u, v, w)):
        put(work, NORMAL + axis, part)
    for child in range(8):
        across = u * ((child >> 2) - 0.5) + v * ((child >> 1 & 1) - 0.5) + w * ((child & 1) - 0.5)
        put(work, HEIGHTS + child, across - level)
    steepest = most(most(abs(u), abs(v)), abs(w))
    slant = abs(u) + abs(v) + abs(w) - steepest
    put(work, THICKNESS, 0.5 * fma(slant, SLANT_SHARES[is_coarse], steepest))
    put(work, MASS, mass)
    put(work, SPREAD, flush(spread))
