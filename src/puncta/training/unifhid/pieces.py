"""Cuts a lesson's tree out of a cloud. The cut edges stand for the borders of tiles."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from puncta.geometry.octree import masks_of
from puncta.geometry.unifhid.source import FINER_LEVELS, Leaves, Tree
from puncta.training.chance import log_uniform
from puncta.training.unifhid.clouds import Frame
from puncta.values.morton import distinct, morton_codes

POOL, RENEW_EVERY = 30, 24  # clouds at hand, and picks until one is replaced
LEAST_DEPTH = 7


class Pool:
    """Making a cloud takes longer than a step, so each serves several."""

    def __init__(self, draw: Callable[[np.random.Generator], Frame]) -> None:
        self.clouds: deque[Frame] = deque(maxlen=POOL)
        self.draw, self.picks = draw, 0

    def pick(self, rng: np.random.Generator) -> Frame:
        if self.picks % RENEW_EVERY == 0 or self.picks < POOL // 4:
            self.clouds.append(self.draw(rng))
        self.picks += 1
        return self.clouds[rng.integers(len(self.clouds))]


class Piece(NamedTuple):
    tree: Tree
    reference: Tree | None
    origin: np.ndarray | None = None
    """Of a sparse cloud, in root cells."""


def around_a_point(rng: np.random.Generator, frame: Frame, count: float) -> Frame:
    """About `count` of its points in a cube, and the earlier frame's in that cube."""
    centre = frame.positions[:, rng.integers(frame.positions.shape[1]), None]
    distances = np.abs(frame.positions - centre).max(axis=0)
    radius, earlier = np.quantile(distances[::16], min(count / len(distances), 1)), frame.earlier
    if earlier is not None:
        earlier = earlier.compress(np.abs(earlier - centre).max(axis=0) <= 1.1 * radius, axis=1)
    return Frame(frame.positions.compress(distances <= radius, axis=1), earlier, frame.spacing)


def piece_of(rng: np.random.Generator, frame: Frame) -> Piece:
    """Mirrored and shifted at random."""
    signs = rng.choice([-1, 1], (3, 1)).astype(np.int32)
    cells = frame.positions * signs
    cells -= (low := cells.min(axis=1, keepdims=True) - rng.integers(0, 32, (3, 1), np.int32))
    depth, reference = max(int(cells.max()).bit_length(), LEAST_DEPTH), None
    if frame.earlier is not None:
        reference = Tree.around(frame.earlier * signs - low, depth)
    return Piece(Tree.of(masks_of(np.sort(morton_codes(cells)), depth)), reference)


def surface_piece(rng: np.random.Generator, surface: Frame, height: int, nodes: float) -> Piece:
    """With about so many nodes at `height` levels above its voxels."""
    part = around_a_point(rng, surface, nodes * 4**height)
    if (found := len(distinct(morton_codes(part.positions >> height)))) > 1.3 * nodes:
        part = around_a_point(rng, part, part.positions.shape[1] * nodes / found)
    return piece_of(rng, part)


def sparse_piece(rng: np.random.Generator, cloud: Frame, nodes: float) -> tuple[Piece, Leaves]:
    """On a random grid, with about so many cells in use."""
    coarseness = log_uniform(rng, 0.25, 16)
    positions, earlier, _ = around_a_point(rng, cloud, nodes * max(coarseness / 1.5, 1) ** 1.2)
    side = max(cloud.spacing * coarseness, float(np.ptp(positions, axis=1).max()) / 2**16)
    low = positions.min(axis=1) / side - rng.uniform(0, 16, 3)
    places = positions / side - low[:, None]
    (leaves, codes), depth = Leaves.of(places), max(int(places.max()).bit_length(), LEAST_DEPTH)
    reference = None
    if earlier is not None:
        noise = rng.normal(-0.5, log_uniform(rng, 0.05, 0.3), earlier.shape)
        reference = Tree.around(earlier / side - low[:, None] + noise, depth, FINER_LEVELS)
    return Piece(Tree.of(masks_of(codes, depth)), reference, -low / 2**depth), leaves
