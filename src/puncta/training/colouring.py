"""Random changes to which picture a mesh wears, and how finely. Lengths are in voxels."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from puncta.meshes.mesh import TINT, UV, Mesh
from puncta.training.chance import happens, log_uniform, waves
from puncta.training.pictures import photographed, resized
from puncta.training.shapes import Network

LARGEST_SIDE = 1024
"""Larger textures take too long to vary: finer texels come from repeating a small picture."""
SWATCH_SIDE = 640


def recoloured(mesh: Mesh, rng: np.random.Generator, donors: Sequence[Mesh]) -> Mesh:
    texel = log_uniform(rng, 0.3, 2.2)
    normals = _corner_normals(mesh)
    if happens(rng, 0.55):
        mesh = _with_own_textures(mesh, texel)
    else:
        donor = donors[int(rng.integers(len(donors)))] if donors else mesh
        mesh = _projected_onto(mesh, normals, _swatch(donor, rng), texel, rng)
    if happens(rng, 0.9):
        mesh = replace(mesh, textures=tuple(photographed(each, rng) for each in mesh.textures))
    return _lit(mesh, normals, rng) if happens(rng, 0.6) else mesh


def _corner_normals(mesh: Mesh) -> np.ndarray:
    network = Network.of(mesh)
    return network.smoothed(network.normals(mesh), 2)[network.faces]


def _with_own_textures(mesh: Mesh, texel: float) -> Mesh:
    """Resample the textures towards texels of the given side."""
    sides = np.diff(mesh.paint[..., UV], axis=1)
    uv_areas = np.abs(sides[:, 0, 0] * sides[:, 1, 1] - sides[:, 0, 1] * sides[:, 1, 0]) / 2
    sizes = np.array([texture[..., 0].size for texture in mesh.textures])
    texels = max(uv_areas @ sizes[mesh.texture_of_face], 1)
    scale = min(math.sqrt(mesh.areas().sum() / texels) / texel, LARGEST_SIDE / sizes.sum() ** 0.5)
    return replace(mesh, textures=tuple(resized(texture, scale) for texture in mesh.textures))


def _swatch(donor: Mesh, rng: np.random.Generator) -> np.ndarray:
    """A square of a mesh's texture, with little of the blank space between its charts."""
    squares = [_square(donor, rng) for _ in range(6)]
    best = max(squares, key=lambda square: np.mean(np.diff(square[::16, ::4, 1], prepend=0) != 0))
    return resized(best, SWATCH_SIDE / len(best))


def _square(donor: Mesh, rng: np.random.Generator) -> np.ndarray:
    face = rng.integers(len(donor.corners))
    texture = donor.textures[donor.texture_of_face[face]]
    side = math.ceil(min(texture.shape[:2]) * rng.uniform(0.3, 1))
    room = np.array(texture.shape[1::-1]) - side
    left, top = (donor.paint[face, 0, UV] % 1 * room).astype(int)
    return texture[top : top + side, left : left + side]


def _projected_onto(
    mesh: Mesh, normals: np.ndarray, picture: np.ndarray, texel: float, rng: np.random.Generator
) -> Mesh:
    """Paint each face from whichever of three cameras sees it best, as capture rigs do."""
    frame = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    camera = np.abs(normals.sum(axis=1) @ frame).argmax(axis=1)
    image_axes = (camera[:, None, None] + np.array([1, 2])) % 3
    paint = mesh.paint.copy()
    seen = np.take_along_axis(mesh.corners @ frame, image_axes, axis=2)
    paint[..., UV] = seen / (texel * len(picture))
    return replace(
        mesh, paint=paint, texture_of_face=np.zeros(len(paint), np.int32), textures=(picture,)
    )


def _lit(mesh: Mesh, normals: np.ndarray, rng: np.random.Generator) -> Mesh:
    """Bake in a studio's soft light, which ties brightness to shape."""
    light = normals @ rng.normal(0, rng.uniform(0.05, 0.3), 3)
    light += rng.uniform(0, 0.15) * waves(rng, mesh.corners, log_uniform(rng, 40, 300))
    paint = mesh.paint.copy()
    paint[..., TINT] *= np.exp(light - 0.1)[..., None]
    return replace(mesh, paint=paint)
