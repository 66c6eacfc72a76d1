"""Training sequences like volumetric video: a mesh that bends, captured afresh in every frame.

Lengths are in voxels.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.transform import Rotation

from puncta.meshes import Mesh, load_mesh
from puncta.meshes.voxel_table import Voxels
from puncta.training.bodies import MARGIN, WHOLE_AREA, Voxeliser, random_voxeliser
from puncta.training.chance import happens, log_uniform, waves
from puncta.training.colouring import recoloured
from puncta.training.examples import files_in
from puncta.training.shapes import placed_part, reshaped
from puncta.values.reference import Reference


class Shot(NamedTuple):
    """One frame: sorted unique records of x, y, z (int32) and red, green, blue (uint8)."""

    records: np.ndarray
    before: Reference | None
    """The frame before, moved about as well as a search would move it. None in the first."""


def ripples(rng: np.random.Generator, positions: np.ndarray, wavelength: float) -> np.ndarray:
    """Smooth random displacements of unit variance on each axis."""
    return np.stack([waves(rng, positions, wavelength, 5) for _ in range(3)], axis=-1)


class Manner(NamedTuple):
    """How one take moves, and how much its frames differ in what no motion explains."""

    speed: float
    roughness: float  # of the surface, anew in each frame
    grain: float  # its wavelength
    miss: float  # of the motion that a coder is given
    flicker: float  # as a share of the brightness
    noise: float  # in levels of colour

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        is_clean = happens(rng, 0.12)  # rendered, not captured
        is_still = happens(rng, 0.4 if is_clean else 0.05)
        return cls(
            0.0 if is_still else log_uniform(rng, 0.2, 10),
            log_uniform(rng, 0.0005, 0.05) if is_clean else log_uniform(rng, 0.04, 0.6),
            log_uniform(rng, 10, 60),
            log_uniform(rng, 0.03, 0.6),
            0.0 if is_clean else log_uniform(rng, 0.002, 0.04),
            0.0 if is_clean else log_uniform(rng, 0.2, 4),
        )

    def warped(self, rng: np.random.Generator, positions: np.ndarray) -> np.ndarray:
        """A turn, a shift and two sizes of bend, of n x 3 positions about the origin."""
        turn = Rotation.from_rotvec(rng.normal(0, self.speed / 400, 3))
        bends = 0.6 * ripples(rng, positions, 700) + 0.1 * ripples(rng, positions, 150)
        return turn.apply(positions) + self.speed * (rng.normal(0, 0.5, 3) + bends)

    def captured(self, rng: np.random.Generator, mesh: Mesh, voxeliser: Voxeliser) -> np.ndarray:
        strength = self.roughness * np.exp(0.6 * waves(rng, mesh.corners, 200, 3))[..., None]
        errors = ripples(rng, mesh.corners, self.grain)
        errors += ripples(rng, mesh.corners, 3 * self.grain)
        corners = mesh.corners + (0.7 * strength * errors).clip(-MARGIN / 4, MARGIN / 4)
        positions, colours = voxeliser.run(replace(mesh, corners=corners))
        light = rng.normal(0, 0.5) + waves(rng, positions, log_uniform(rng, 30, 300), 4)
        blotches = waves(rng, positions, log_uniform(rng, 4, 16))[:, None] * rng.random()
        speckle = rng.normal(size=(len(colours), 1)) + rng.normal(0, 0.4, colours.shape)
        colours = colours * (1 + self.flicker * light[:, None])
        return Voxels(positions, colours + self.noise * (blotches + 0.5 * speckle)).records()


def varied_take(
    mesh: Mesh,
    rng: np.random.Generator,
    points: int,
    frames: int = 2,
    donors: Sequence[Mesh] | None = (),
    kind: str | None = None,
) -> Iterator[Shot]:
    """As `bodies.varied_cloud`, for each frame. Without `donors` (None), colour is not varied."""
    voxeliser, manner = random_voxeliser(rng, kind), Manner.random(rng)
    area = points / voxeliser.voxels_per_area
    mesh = reshaped(placed_part(mesh, rng, area, max(area, log_uniform(rng, *WHOLE_AREA))), rng)
    mesh = mesh if donors is None else recoloured(mesh, rng, donors)
    corners, before = mesh.corners.reshape(-1, 3), None
    room = MARGIN + 6 * manner.speed * frames
    origin = corners.min(axis=0) - room - rng.uniform(0, 64, 3)
    for frame in range(frames):
        placed = np.maximum(corners - origin, MARGIN / 2).reshape(-1, 3, 3)
        records = manner.captured(rng, replace(mesh, corners=placed), voxeliser)
        yield Shot(records, before)
        if frame + 1 < frames:
            voxels = np.stack([records[axis] for axis in "xyz"], axis=1) + origin
            moved = manner.warped(rng, np.concatenate([corners, voxels]))
            corners, places = moved[: len(corners)], moved[len(corners) :] - origin
            if manner.speed:
                miss = manner.miss * np.exp(0.8 * waves(rng, places, 250, 3) - 0.3)[:, None]
                places += miss * ripples(rng, places, log_uniform(rng, 50, 150))
            before = Reference(records, np.ascontiguousarray(places.T), {})


class Takes:
    """Draws from a folder that holds `meshes`."""

    def __init__(self, folder: Path) -> None:
        self.meshes = [load_mesh(path) for path in files_in(folder / "meshes")]

    def draw(
        self,
        rng: np.random.Generator,
        points: int,
        frames: int = 2,
        coloured: bool = True,
        kind: str | None = None,
    ) -> list[Shot]:
        mesh = self.meshes[rng.integers(len(self.meshes))]
        return list(varied_take(mesh, rng, points, frames, self.meshes if coloured else None, kind))
