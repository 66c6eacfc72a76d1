"""Finds the motion of one surface onto another, from coarse to fine.

Far from home, each patch is drawn to the most alike of those near it, in both directions. Close
by, a patch compares the surface and the luma under a small window with its own.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from puncta.geometry.kd_tree import Search, Tree, build_tree, find_nearest, new_search
from puncta.geometry.motion.elastic import STIFFNESS, TERMS, Pulls, System
from puncta.geometry.motion.lattice import TICK_BITS, Lattice, Spots
from puncta.geometry.motion.surface import LUMA, MASS, PLACE, Patches, Surface, dot, times
from puncta.jit import kernel

CANDIDATES = 4
TURN_COST, LUMA_COST = 2.0, 1 / 30**2  # against a squared distance of one patch
SLIDE_SHARE = 0.05  # of a far match's pull, that acts along the surface too
LEAST_MISS, LEAST_LUMA_MISS = 0.12, 0.5
OUTLIER = 3.0  # times the median miss, where a pull has half its weight
LUMA_SHARE, LUMA_SLIP = 2.0, 0.3
HOLD = 3.5
RIDGE = 1e-3


class Stage(NamedTuple):
    is_far: bool
    scale: int  # of the patches
    patches: int
    lattice: int  # its scale
    stiffness: float  # the length over which a move is smoothed, in cells of the lattice
    rounds: int
    solves: int = 12


@kernel
def match_patches(
    tree: Tree, targets: Patches, sources: Patches, side: float, search: Search, found: np.ndarray
) -> None:
    for source in range(len(found)):
        least = np.inf
        for rank in range(find_nearest(tree, sources.places[:, source], search, False)):
            target, facing = tree.indices[search.found[rank]], 0.0
            for axis in range(3):
                facing += sources.normals[axis, source] * targets.normals[axis, target]
            cost = search.squares[rank] / side**2 + TURN_COST * (1 - facing**2)
            cost += LUMA_COST * (sources.lumas[source] - targets.lumas[target]) ** 2
            if cost < least:
                least, found[source] = cost, target


def matches(sources: Patches, targets: Patches, side: float, tree: Tree | None) -> np.ndarray:
    found = np.zeros(len(sources.masses), np.int64)
    tree = tree or build_tree(targets.places.T)
    match_patches(tree, targets, sources, float(side), new_search(CANDIDATES), found)
    return found


def outer(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (vectors * weights)[:, None] * vectors


def trust(misses: np.ndarray, usual: float) -> np.ndarray:
    return 1 / (1 + np.square(misses / np.float32(OUTLIER * usual)))


def middling(sizes: np.ndarray) -> float:
    return float(np.median(sizes[:: len(sizes) // 2048 + 1])) if len(sizes) else 0.0


def far_pulls(moved: Patches, goals: Patches, tree: Tree, side: int, reach: float) -> Pulls:
    """For a further move."""
    count = len(moved.masses)
    ours = np.concatenate([np.arange(count), matches(goals, moved, side, None)])
    theirs = np.concatenate([matches(moved, goals, side, tree), np.arange(len(goals.masses))])
    gaps = (goals.places[:, theirs] - moved.places[:, ours]).astype(np.float32)
    own, other = moved.normals[:, ours], goals.normals[:, theirs]
    facing = dot(own, other)
    normals = (own + np.sign(facing) * other) / 2
    weights = np.concatenate([moved.masses, goals.masses]) / 2 * (0.2 + 0.8 * facing**2)
    weights /= 1 + dot(gaps, gaps) / reach**2
    metrics = outer(normals, weights)
    metrics[range(3), range(3)] += SLIDE_SHARE * weights
    forces = weights * (normals * dot(normals, gaps) + SLIDE_SHARE * gaps)
    sums = np.array([np.bincount(ours, row, count) for row in (*metrics.reshape(9, -1), *forces)])
    return Pulls(sums[:9].reshape(3, 3, -1), sums[9:])


class Misses(NamedTuple):
    """How far each patch is from the target along its normal and in luma, and what that counts."""

    heights: np.ndarray
    lumas: np.ndarray
    height_weights: np.ndarray
    luma_weights: np.ndarray
    usual_height: float
    usual_luma: float

    @classmethod
    def of(cls, patches: Patches, own: np.ndarray, seen: np.ndarray) -> Self:
        """From the windows on the source and on the target."""
        offsets = seen[PLACE : PLACE + 3] - own[PLACE : PLACE + 3]
        heights, is_seen = dot(patches.normals, offsets), seen[MASS] > 0
        lumas = own[LUMA] - seen[LUMA] + dot(patches.slopes, offsets)
        lumas -= middling(lumas[is_seen])  # flicker
        height = max(middling(np.abs(heights[is_seen])), LEAST_MISS)
        luma = max(middling(np.abs(lumas[is_seen])), LEAST_LUMA_MISS)
        weights = patches.masses * np.minimum(4 * seen[MASS] / own[MASS], 1)
        weights *= trust(heights, height)
        # On a steep slope, a small error of place is a large one of luma.
        spreads = np.sqrt(luma**2 + dot(patches.slopes, patches.slopes) * (OUTLIER * height) ** 2)
        luma_weights = weights * trust(lumas / spreads, 1.0)
        return cls(heights, lumas, weights, luma_weights, height, luma)

    def pulls(self, patches: Patches, height_worth: float, luma_worth: float) -> Pulls:
        weights = self.height_weights * np.float32(height_worth)
        metrics, forces = (
            outer(patches.normals, weights),
            patches.normals * (weights * self.heights),
        )
        if luma_worth:
            weights = self.luma_weights * np.float32(luma_worth)
            metrics += outer(patches.slopes, weights)
            forces += patches.slopes * (weights * self.lumas)
        return Pulls(metrics, forces)


class Fit:
    """The `source`'s moves so far, which are at the nodes of `lattice` and add to `shift`."""

    def __init__(
        self, source: Surface, target: Surface, lattices: Sequence[Lattice], is_whole: bool
    ) -> None:
        """Unless it `is_whole`, the target is a tile, and the source goes on beyond its box."""
        self.is_whole = is_whole
        self.source, self.target, self.lattices = source, target, lattices
        self.lattice, *self.finer = lattices
        self.moves = np.zeros((len(self.lattice.nodes), 3), np.float32)
        self.origin = ((source.box.low - target.box.low) / source.box.unit)[:, None]
        self.samples: dict[tuple[int, int], tuple[Patches, np.ndarray]] = {}
        self.goals: dict[tuple[int, int], tuple[Patches, Tree]] = {}

    def refine(self, scale: int) -> None:
        while self.finer and self.finer[0].scale >= scale:
            coarser, self.lattice = self.lattice, self.finer.pop(0)
            self.moves = self.moves[self.lattice.parents(coarser)].mean(axis=1)

    def sample(self, stage: Stage) -> tuple[Patches, np.ndarray]:
        """The source's patches, and their own windows."""
        if (key := (stage.scale, stage.patches)) not in self.samples:
            patches = self.source.patches(*key)
            self.samples[key] = patches, self.source[stage.scale].windows(patches.places)
        return self.samples[key]

    def goal(self, stage: Stage) -> tuple[Patches, Tree]:
        if (key := (stage.scale, stage.patches)) not in self.goals:
            patches = self.target.patches(*key)
            self.goals[key] = patches, build_tree(patches.places.T)
        return self.goals[key]

    def misses(self, stage: Stage, moves: np.ndarray) -> Misses:
        patches, own = self.sample(stage)
        seen = self.target[stage.scale].windows(patches.places + self.origin + moves)
        return Misses.of(patches, own, seen)

    def pulls(self, stage: Stage, moves: np.ndarray) -> Pulls:
        patches, side = self.sample(stage)[0], 1 << stage.scale
        if stage.is_far:
            moved = patches._replace(places=patches.places + self.origin + moves)
            if not self.is_whole:
                box = self.target.box
                past = np.maximum(
                    -moved.places, moved.places - ((box.high - box.low) / box.unit)[:, None]
                )
                moved = moved._replace(masses=moved.masses * (past.max(axis=0) < 1))
            reach = max(side, (1 << stage.lattice) / 4)
            return far_pulls(moved, *self.goal(stage), side, reach)
        misses = self.misses(stage, moves)
        # Misses that a small move could explain are no reason to doubt colour.
        steepness = np.sqrt(np.mean(dot(patches.slopes, patches.slopes)))
        noise = max(min(misses.usual_luma, LUMA_SLIP * steepness), LEAST_LUMA_MISS)
        luma_worth = LUMA_SHARE * self.source.is_coloured * (misses.usual_height / noise) ** 2
        return misses.pulls(patches, 1.0, luma_worth)

    def start(self, stage: Stage) -> None:
        """Shift the middle of the source to that of the target, if that brings them closer."""
        patches, (goals, tree) = self.sample(stage)[0], self.goal(stage)
        places = patches.places + self.origin
        shift = np.average(goals.places, 1, goals.masses) - np.average(places, 1, patches.masses)

        def distance(places: np.ndarray) -> float:
            found = matches(patches._replace(places=places), goals, 1, tree)
            return float((np.abs(goals.places[:, found] - places) * patches.masses).sum())

        if distance(places + shift[:, None]) < distance(places):
            self.moves += shift.astype(np.float32)

    def strain(self) -> float:
        """The median over the cells."""
        terms = self.moves[self.lattice.corners].reshape(-1, TERMS) / (1 << self.lattice.scale)
        terms = terms[:: len(terms) // 512 + 1]
        squares = np.einsum("ci,ij,cj->c", terms, STIFFNESS[:TERMS, :TERMS], terms)
        return float(np.sqrt(np.abs(np.median(squares))))

    def run(self, stage: Stage) -> None:
        self.refine(stage.lattice)
        spots = spots_of(self.sample(stage)[0], self.lattice)
        # Until patches are small enough for colour to steer, a soft lattice would slide off it.
        is_held = self.source.is_coloured and stage.scale > 2
        stiffness = (stage.stiffness * (HOLD if is_held else 1) * (1 << self.lattice.scale)) ** 2
        rest = self.moves.copy()  # so that a limb that was caught is not drawn back
        for _ in range(stage.rounds):
            moves = self.lattice.at(spots, self.moves)
            pulls = from_rest(self.pulls(stage, moves), moves)
            system = System.of(self.lattice, spots, pulls, stiffness, rest)
            forces = system.forces - system.times(self.moves)
            self.moves += system.solve(forces, RIDGE * stiffness, stage.solves)


def spots_of(patches: Patches, lattice: Lattice) -> Spots:
    return lattice.spots((patches.places * (1 << TICK_BITS)).astype(np.int32))


def from_rest(further: Pulls, moves: np.ndarray) -> Pulls:
    """Pulls on places that have made `moves`, as pulls on their whole moves."""
    return further._replace(forces=further.forces + times(further.metrics, moves))
