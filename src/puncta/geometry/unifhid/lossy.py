"""Lossy geometry through UniFHiD: exact levels, and then feature coding or the point branch."""

import math
from typing import Any

import numpy as np

from puncta.geometry.lossy import Bounds, Points
from puncta.geometry.matching import Pairing
from puncta.geometry.octree import masks_of
from puncta.geometry.past import Past
from puncta.geometry.rounding import Cells, centres, places_of
from puncta.geometry.unifhid.balance import balanced_count, balanced_reach, whole_count
from puncta.geometry.unifhid.descent import Descent
from puncta.geometry.unifhid.offsets import points_from
from puncta.geometry.unifhid.plan import Plan
from puncta.geometry.unifhid.planning import plans_for
from puncta.geometry.unifhid.reconstruction import (
    MOST_CANDIDATES,
    Candidates,
    likeliest_children,
    rule_out,
)
from puncta.geometry.unifhid.source import FINER_LEVELS, Leaves, Tree
from puncta.nn.models import Models
from puncta.stream.limits import MAX_TILE_RECORDS
from puncta.stream.range_coder import RangeCoder, finish, new_decoder, new_encoder
from puncta.stream.wire import Cursor, damaged
from puncta.values.morton import distinct, morton_codes
from puncta.workers import Workers

SURPLUS = 1.1  # children kept above the last level, for each true one: later levels prune
GROWTH, BITS_A_NAT = 1.6, 3.6  # sizes grow by that power as errors fall, or by so much a point
FERTILITY_STEPS = 16
REACHES = 32, 2.0  # how many the point branch may choose from, and the longest


def most_nodes(count: int) -> int:
    return 4 * count + 64


class Coding:
    """Encodes, given the `tree`, or decodes `count` points."""

    def __init__(
        self, plan: Plan, bounds: Bounds, count: int, tree: Tree | None, workers: Workers
    ) -> None:
        self.plan, self.bounds, self.count, self.tree = plan, bounds, count, tree
        self.depth, self.workers = plan.depth(bounds), workers
        self.widest = 1

    def admit(self, nodes: int) -> int:
        self.widest = max(self.widest, nodes)
        if nodes > most_nodes(self.count):
            raise damaged("lossy positions have more cells than points")
        return nodes

    def past(self) -> tuple[Tree | None, Past]:
        """The reference's tree, and the nets that go from frame to frame."""
        plan, bounds = self.plan, self.bounds
        past = bounds.past(plan.side * plan.scale if plan.is_predicted else None, bounds.learnt)
        if past.places is None:
            return None, past
        tree = Tree.around(past.places, self.depth, 0 if plan.height else FINER_LEVELS)
        return tree, past._replace(places=None)

    def exact_levels(self, coder: RangeCoder, models: Models) -> Descent:
        levels, tree, origin = self.depth - self.plan.height, self.tree, None
        if not self.plan.height:
            origin = -self.bounds.low / self.plan.cell_size(self.bounds) / (1 << self.depth)
        needs_view = self.plan.height and self.plan.price
        truth = tree if needs_view else None
        descent = Descent(coder, models, self.workers, origin, truth, *self.past())
        for depth in range(levels):
            masks = tree.masks_at(depth) if tree else np.zeros(len(descent.nodes), np.uint8)
            descent.code_children(self.depth - 1 - depth, masks)
            self.admit(int(np.bitwise_count(masks).sum()))
            descent.descend(masks)
        descent.leave_head()
        return descent

    def guessed_levels(self, descent: Descent, truth: Cells | None, most: int = 0) -> np.ndarray:
        plan, top = self.plan, self.plan.top(self.bounds)
        for below in range(plan.height):
            style, nodes = plan.style_at(below), descent.nodes
            if not style.price:
                descent.view = None
            guesses, favours = descent.guesses(style), plan.favours_at(below)
            if left := plan.height - 1 - below:
                rule_out(nodes.level.cells, guesses, plan.cells(top) >> left)
                count = self.code_count(descent, self.depth - left)
                descent.descend(likeliest_children(nodes, guesses, favours, count))
        candidates = Candidates.of(nodes, guesses, plan.scale, top, favours)
        count = self.count
        if truth:
            count = balanced_count(candidates, truth.cells, max(plan.height + 1, 3), self.workers)
            if plan.height > 1 and not plan.has_gaps:
                count = max(count, whole_count(candidates, len(truth.codes)))
            count = min(count, len(candidates.scores), most)
        if count > len(candidates.scores):
            raise damaged("lossy positions have the wrong number of points")
        return centres(candidates.voxels(candidates.likeliest(count)), plan.side, self.bounds)

    def code_count(self, descent: Descent, depth: int) -> int:
        """How many children to keep, in sixteenths of the nodes."""
        nodes = len(descent.nodes)
        wanted = SURPLUS * len(self.tree.masks_at(depth)) / nodes if self.tree else 0
        steps = round(min(max(wanted, 1), 8) * FERTILITY_STEPS) - 1
        steps = descent.code_choice(8 * FERTILITY_STEPS, steps)
        return self.admit(max(nodes * (steps + 1) // FERTILITY_STEPS, 1))

    def placed_points(self, descent: Descent, leaves: Leaves | None) -> np.ndarray:
        offsets = descent.enter(self.plan.style_at(0), leaves).point_offsets(descent.features)
        offsets = np.nan_to_num(offsets).clip(-0.5, 0.5)
        reaches = np.square(np.arange(1, REACHES[0] + 1) / REACHES[0]) * REACHES[1]
        cells = descent.nodes.level.cells
        choice = balanced_reach(cells, offsets, leaves, reaches, self.workers) if leaves else 0
        places = points_from(cells, offsets, reaches[descent.code_choice(len(reaches), choice)])
        low, step = self.bounds.low, self.bounds.step
        positions = places * self.plan.cell_size(self.bounds) + (low[:, None] - step / 2)
        if not self.bounds.is_whole:
            return positions
        # On the cloud's own grid, two offsets may meet.
        settled = self.bounds.settle(positions)
        settled = settled.take(np.lexsort(settled), axis=1)
        return settled.compress(np.diff(settled, prepend=np.inf).any(axis=0), axis=1)


def encode_as(
    plan: Plan, points: Points, voxels: Cells | None, models: Models, workers: Workers
) -> tuple[bytes, np.ndarray] | None:
    bounds, leaves = points.bounds, None
    if not voxels:
        leaves, codes = Leaves.of(np.array(list(places_of(points.positions, bounds, plan.side))))
    elif plan.stretch:
        codes = distinct(morton_codes(plan.cells(voxels.cells)))
    else:
        codes = voxels.codes
    tree = Tree.of(masks_of(codes, plan.depth(bounds)))
    if 2 * len(tree.masks_at(tree.depth - 1)) * math.ceil(2 * plan.scale) ** 3 > MOST_CANDIDATES:
        return None
    coding = Coding(plan, bounds, MAX_TILE_RECORDS, tree, workers)
    descent = coding.exact_levels(new_encoder(), models)
    if voxels:
        decoded = coding.guessed_levels(descent, voxels, points.most)
    else:
        decoded = coding.placed_points(descent, leaves)
    if coding.widest > most_nodes(decoded.shape[1]):
        return None
    return plan.pack() + finish(descent.coder), decoded


def encode(
    points: Points, error: float, effort: str, models: Models, workers: Workers
) -> tuple[bytes, np.ndarray] | None:
    plans, voxels = plans_for(points, error, effort)
    results: list[tuple[bytes, np.ndarray, dict[str, Any]]] = []
    for plan in plans:
        learnt: dict[str, Any] = {}
        if coded := encode_as(plan, points.leaving(learnt), voxels, models, workers):
            results.append((*coded, learnt))
    if not results:
        return None

    # Where each point has a cell to itself, a smaller error costs some bits and not a factor.
    growth = min(GROWTH, BITS_A_NAT * points.positions.shape[1] / (8 * len(results[0][0])))

    def size_at_one_error(result: tuple[bytes, np.ndarray, dict[str, Any]]) -> float:
        decoded = points.bounds.settle(result[1])
        return len(result[0]) * Pairing.of(points.positions, decoded, workers).error ** growth

    payload, decoded, learnt = min(results, key=size_at_one_error) if results[1:] else results[0]
    points.bounds.keep(learnt)
    return payload, decoded


def decode(
    payload: bytes, bounds: Bounds, count: int, models: Models, workers: Workers
) -> np.ndarray:
    cursor = Cursor.over(payload, "a chunk of lossy positions")
    coding = Coding(Plan.unpack(cursor), bounds, count, None, workers)
    descent = coding.exact_levels(new_decoder(cursor.take(cursor.remaining)), models)
    return (coding.guessed_levels if coding.plan.height else coding.placed_points)(descent, None)
