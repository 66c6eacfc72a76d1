"""The cloud that `puncta demo` codes: a voxelised surface with colour, like a scanned body."""

import numpy as np

from puncta.cloud import Cloud

GRID = 384
TUBE_RADIUS = 0.42
REACH = 3.6  # no point of the tube is further from the middle
SAMPLES_ALONG, SAMPLES_AROUND = 3600, 300  # close enough to leave no holes


def painted_knot() -> Cloud:
    """A tube around a trefoil knot, sorted by x, y and z, with stripes, shading and grain."""
    along = np.linspace(0, 2 * np.pi, SAMPLES_ALONG, endpoint=False)[:, None]
    around = np.linspace(0, 2 * np.pi, SAMPLES_AROUND, endpoint=False)[None, :]
    centre = np.stack(
        [
            np.sin(along) + 2 * np.sin(2 * along),
            np.cos(along) - 2 * np.cos(2 * along),
            -np.sin(3 * along),
        ],
        axis=-1,
    )
    tangent = _unit(np.roll(centre, -1, axis=0) - np.roll(centre, 1, axis=0))
    sideways = _unit(np.cross(tangent, [0, 0, 1]))
    upwards = np.cross(sideways, tangent)
    normal = np.cos(around)[..., None] * sideways + np.sin(around)[..., None] * upwards
    stripes = np.sin(24 * along + 3 * around)
    surface = centre + (TUBE_RADIUS * (1 + 0.08 * stripes))[..., None] * normal

    voxels = ((surface.reshape(-1, 3) / REACH + 1) * GRID / 2).astype(np.int64)
    _, kept = np.unique(voxels @ [GRID**2, GRID, 1], return_index=True)

    paint = 0.55 + 0.3 * np.cos(along[..., None] + np.array([0, 2.1, 4.2]))
    light = (0.7 + 0.3 * normal[..., 2]) * (0.85 + 0.15 * np.tanh(4 * stripes))
    colour = 255 * (paint * light[..., None]).reshape(-1, 3)[kept]
    grain = np.random.default_rng(0).normal(0, 1.5, (len(kept), 1))
    red, green, blue = np.clip(colour + grain, 0, 255).astype(np.uint8).T
    return Cloud(voxels[kept].astype(np.float32), red=red, green=green, blue=blue)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
