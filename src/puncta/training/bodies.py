"""Training clouds like voxelised captures of people and objects, made from textured meshes.

Real clouds differ in how their surface was reconstructed, photographed and voxelised, and a model
is only as general as its data, so every cloud draws all three afresh. Load each mesh once, with
`puncta.meshes.load_mesh`, and make many clouds from it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from puncta.meshes import Mesh, voxelize
from puncta.meshes.voxel_table import Voxels
from puncta.meshes.voxelize import VOXELS_PER_AREA
from puncta.training.chance import happens, log_uniform, waves
from puncta.training.colouring import recoloured
from puncta.training.samplers import halve, rasterise, scatter
from puncta.training.shapes import placed_part, reshaped

WHOLE_AREA = (250_000, 2_000_000)
"""The range of a whole subject's surface, in square voxels: a person at about 9.5 to 11 bits."""
MARGIN = 16
"""Keeps noisy samples on the grid."""
RASTER_VOXELS_PER_AREA = {1: 0.95, 2: 1.2, 3: 1.3, 4: 1.35}
KINDS = {
    "raster": 0.56,
    "dominant": 0.08,
    "halved": 0.08,
    "conservative": 0.1,
    "dense": 0.08,
    "sparse": 0.1,
}
"""The ways to voxelise, and how often each is drawn."""


class Voxeliser(NamedTuple):
    run: Callable[[Mesh], Voxels]
    voxels_per_area: float


def varied_cloud(
    mesh: Mesh,
    rng: np.random.Generator,
    points: int,
    donors: Sequence[Mesh] = (),
    kind: str | None = None,
) -> np.ndarray:
    """Roughly `points` unique records of x, y, z (int32) and red, green, blue (uint8), sorted.

    `donors` lend their textures. `kind` is one of `KINDS`, drawn at random unless given.
    """
    voxeliser = random_voxeliser(rng, kind)
    area = points / voxeliser.voxels_per_area
    mesh = placed_part(mesh, rng, area, max(area, log_uniform(rng, *WHOLE_AREA)))
    mesh = recoloured(reshaped(mesh, rng), rng, donors)
    corners = mesh.corners - mesh.corners.min(axis=(0, 1)) + MARGIN + rng.uniform(0, 64, 3)
    positions, colours = voxeliser.run(replace(mesh, corners=corners))
    if happens(rng, 0.15):  # each point was coloured from a camera's pixel of its own
        noise = rng.normal(size=(len(colours), 1)) + rng.normal(0, rng.random(), colours.shape)
        colours = colours + log_uniform(rng, 0.3, 3) * noise
    return Voxels(positions, colours).records()


def random_voxeliser(rng: np.random.Generator, kind: str | None = None) -> Voxeliser:
    kind = kind or rng.choice(list(KINDS), p=list(KINDS.values()))
    bilinear, keep_last = happens(rng, 0.7), happens(rng, 0.3)
    subsamples = int(rng.choice([1, 2, 3, 4], p=[0.35, 0.35, 0.15, 0.15]))
    raster = partial(rasterise, bilinear=bilinear, keep_last=keep_last)
    if kind == "raster":
        return Voxeliser(partial(raster, subsamples=subsamples), RASTER_VOXELS_PER_AREA[subsamples])
    if kind == "dominant":
        run = partial(raster, subsamples=subsamples, dominant_only=True)
        return Voxeliser(run, RASTER_VOXELS_PER_AREA[subsamples] - 0.1)
    if kind == "halved":
        fine = partial(raster, subsamples=min(subsamples, 2))
        return Voxeliser(lambda mesh: halve(fine(replace(mesh, corners=2 * mesh.corners))), 1.27)
    if kind == "conservative":
        return Voxeliser(partial(voxelize, bilinear=bilinear), VOXELS_PER_AREA)
    density = log_uniform(rng, *{"dense": (2.5, 10), "sparse": (0.1, 2.5)}[kind])
    roughness = log_uniform(rng, 0.05, 0.7) if happens(rng, 0.6) else 0

    def scan(mesh: Mesh) -> Voxels:
        voxels = scatter(
            mesh, rng, density, roughness=roughness, bilinear=bilinear, keep_last=keep_last
        )
        return _with_holes(voxels, rng) if happens(rng, 0.6) else voxels

    reachable = 1.35 + 2 * roughness
    return Voxeliser(scan, -reachable * math.expm1(-density / reachable))


def _with_holes(voxels: Voxels, rng: np.random.Generator) -> Voxels:
    """Lose patches with frayed edges, as where a scanner's view was blocked."""
    field = waves(rng, voxels.positions, log_uniform(rng, 15, 150))
    field += rng.uniform(0, 0.3) * rng.normal(size=len(field))
    kept = field <= np.quantile(field, rng.uniform(0.8, 0.99))
    return Voxels(voxels.positions[kept], voxels.colours[kept])
