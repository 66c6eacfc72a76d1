"""Exact geometry through UniFHiD: feature-assisted octree coding at every level."""

from collections.abc import Sequence

import numpy as np

from puncta.geometry.neighbourhood import split
from puncta.geometry.octree import count_children
from puncta.geometry.past import NO_PAST, Past
from puncta.geometry.unifhid.descent import Descent
from puncta.geometry.unifhid.source import FINER_LEVELS, Tree
from puncta.nn.models import Models
from puncta.nn.net import Schedule
from puncta.stream.range_coder import (
    TOTAL,
    RangeCoder,
    bits_used,
    code_choice,
    code_flag,
    with_room,
)

FARTHEST = 1 << 23  # of an origin, in cells
RARE = TOTAL // 16
ALWAYS_TRIED = 2000  # nodes. A larger level tries features only if the one above took them


def code_origin(coder: RangeCoder, origin: Sequence[int] | None) -> np.ndarray | None:
    if not code_choice(coder, 2, int(origin is not None)):
        return None
    near = (min(max(axis, -FARTHEST), FARTHEST) for axis in origin or (0, 0, 0))
    return np.array([code_choice(coder, 2 * FARTHEST + 1, FARTHEST + n) - FARTHEST for n in near])


def code_level(descent: Descent, height: int, masks: np.ndarray, has_features: bool) -> bool:
    descent.coder = with_room(descent.coder, 1)
    has_features = bool(code_flag(descent.coder, RARE, int(has_features)))
    descent.code_children(height, masks, has_features)
    return has_features


def code_repeat(coder: RangeCoder, reference: Tree, known: Sequence[np.ndarray]) -> bool:
    """Whether the tree is just the reference's."""
    is_same = all(np.array_equal(masks, reference.masks_at(at)) for at, masks in enumerate(known))
    return bool(code_flag(coder, RARE, int(is_same and bool(known))))


def cells_of(tree: Tree, depth: int, most_cells: int) -> np.ndarray:
    cells = np.zeros((3, 1), np.int32)
    for masks in map(tree.masks_at, range(depth)):
        cells = split(cells, masks, count_children(masks, most_cells))[0]
    return cells


def code_tree(
    coder: RangeCoder,
    models: Models,
    levels: Sequence[np.ndarray | None],
    most_cells: int,
    past: Past = NO_PAST,
    origin: Sequence[int] | None = None,
) -> tuple[RangeCoder, np.ndarray]:
    """As `octree.code_tree`. To encode a sparse cloud, give the cell at which its axes meet."""
    known = [masks for masks in levels if masks is not None]
    sensor = code_origin(coder := with_room(coder, 8), origin)
    sensor = None if sensor is None else sensor / (1 << len(levels))
    reference = None
    if past.places is not None and levels:
        reference = Tree.around(past.places, len(levels), 0 if sensor is None else FINER_LEVELS)
    if reference and code_repeat(coder, reference, known):
        return coder, cells_of(reference, len(levels), most_cells)
    descent = Descent(
        coder, models, None, sensor, Tree.of(known) if known else None, reference, past
    )
    descent.octree.net.schedule[Schedule.THEN_EVERY] = 1
    took_features = False
    for depth, given in enumerate(levels):
        masks = np.zeros(len(descent.nodes), np.uint8) if given is None else given
        height = len(levels) - 1 - depth
        if not (took_features or len(masks) < ALWAYS_TRIED):
            descent.view = None
        rival = descent.fork() if descent.view else None
        took_features = code_level(descent, height, masks, False)
        if rival:
            code_level(rival, height, masks, True)
            if bits_used(rival.coder) < bits_used(descent.coder):
                descent, took_features = rival, True
        count = count_children(masks, most_cells)
        if not height:
            descent.leave_head()
            return descent.coder, split(descent.nodes.level.cells, masks, count)[0]
        descent.descend(masks)
    return descent.coder, descent.nodes.level.cells
