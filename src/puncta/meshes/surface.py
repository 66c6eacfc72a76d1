"""A mesh as kernels see it. A spot on a face is (s, t): the weights of its last two corners."""

import math
from typing import NamedTuple

import numpy as np

from puncta.jit import inline
from puncta.meshes.mesh import Mesh

Triple = tuple[float, float, float]


class Surface(NamedTuple):
    corners: np.ndarray
    paint: np.ndarray
    texture_of_face: np.ndarray
    texels: np.ndarray
    """All textures' rows, end to end."""
    texture_shapes: np.ndarray
    """Each texture's first texel, width and height."""
    bilinear: bool


def surface_of(mesh: Mesh, bilinear: bool = True) -> Surface:
    shapes = np.array([(0, texture.shape[1], texture.shape[0]) for texture in mesh.textures])
    shapes[1:, 0] = np.cumsum(shapes[:-1, 1] * shapes[:-1, 2])
    return Surface(
        np.ascontiguousarray(mesh.corners, np.float64),
        np.ascontiguousarray(mesh.paint, np.float32),
        np.ascontiguousarray(mesh.texture_of_face, np.int32),
        np.concatenate([texture.reshape(-1, 3) for texture in mesh.textures]),
        shapes,
        bilinear,
    )


@inline
def interpolate(values: np.ndarray, face: int, column: int, s: float, t: float) -> float:
    first = values[face, 0, column]
    return first + s * (values[face, 1, column] - first) + t * (values[face, 2, column] - first)


@inline
def position_at(surface: Surface, face: int, s: float, t: float) -> Triple:
    return (
        interpolate(surface.corners, face, 0, s, t),
        interpolate(surface.corners, face, 1, s, t),
        interpolate(surface.corners, face, 2, s, t),
    )


@inline
def texel_position(surface: Surface, face: int, s: float, t: float) -> tuple[float, float]:
    texture = surface.texture_of_face[face]
    return (
        interpolate(surface.paint, face, 0, s, t) * surface.texture_shapes[texture, 1],
        interpolate(surface.paint, face, 1, s, t) * surface.texture_shapes[texture, 2],
    )


@inline
def _wrapped(index: int, size: int) -> int:
    return index if 0 <= index < size else index % size


@inline
def colour_at(surface: Surface, face: int, s: float, t: float) -> Triple:
    texture = surface.texture_of_face[face]
    shapes, texels = surface.texture_shapes, surface.texels
    start, width, height = shapes[texture, 0], shapes[texture, 1], shapes[texture, 2]
    u, v = texel_position(surface, face, s, t)
    taps = 2 if surface.bilinear else 1
    if surface.bilinear:
        u, v = u - 0.5, v - 0.5
    left, top = math.floor(u), math.floor(v)
    across, down = (u - left, v - top) if surface.bilinear else (0.0, 0.0)
    red = green = blue = 0.0
    for row in range(taps):
        row_start = start + _wrapped(top + row, height) * width
        for column in range(taps):
            weight = (down if row else 1 - down) * (across if column else 1 - across)
            texel = row_start + _wrapped(left + column, width)
            red += weight * texels[texel, 0]
            green += weight * texels[texel, 1]
            blue += weight * texels[texel, 2]
    return (
        red * interpolate(surface.paint, face, 2, s, t),
        green * interpolate(surface.paint, face, 3, s, t),
        blue * interpolate(surface.paint, face, 4, s, t),
    )
