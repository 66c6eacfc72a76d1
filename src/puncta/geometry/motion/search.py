"""The encoder's side of a body's motion: its scale, how hard to look and what it is worth."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from puncta.geometry.motion.elastic import Pulls
from puncta.geometry.motion.fitting import Fit, Stage, spots_of
from puncta.geometry.motion.frames import FEWEST_POINTS, Frame
from puncta.geometry.motion.lattice import (
    GREATEST_UNIT,
    LEAST_UNIT,
    MOST_CELLS,
    WIDEST,
    Box,
    lattices_over,
)
from puncta.geometry.motion.surface import Surface, dot, times
from puncta.geometry.motion.thrift import encode_moves

FAR, NEAR = True, False
PLANS = {
    "fast": (
        Stage(FAR, 5, 1000, 8, 0.2, 2),
        Stage(FAR, 4, 2000, 6, 0.1, 4),
        Stage(NEAR, 3, 6000, 6, 0.2, 2),
        Stage(NEAR, 2, 20000, 5, 0.2, 3),
    ),
    "default": (
        Stage(FAR, 5, 1500, 8, 0.2, 2),
        Stage(FAR, 5, 1500, 7, 0.1, 3),
        Stage(FAR, 4, 4000, 6, 0.1, 3),
        Stage(NEAR, 4, 4000, 6, 0.15, 2),
        Stage(FAR, 4, 4000, 5, 0.15, 2),
        Stage(NEAR, 3, 12000, 5, 0.2, 2),
        Stage(NEAR, 2, 30000, 5, 0.25, 3),
        Stage(NEAR, 1, 60000, 5, 0.2, 1),
        Stage(NEAR, 1, 60000, 4, 0.2, 2),
    ),
    "best": (
        Stage(FAR, 5, 1500, 8, 0.2, 3),
        Stage(FAR, 5, 1500, 7, 0.1, 5),
        Stage(FAR, 4, 5000, 6, 0.1, 6),
        Stage(NEAR, 4, 5000, 6, 0.15, 4),
        Stage(FAR, 3, 12000, 5, 0.15, 4),
        Stage(NEAR, 3, 20000, 5, 0.2, 4, 20),
        Stage(NEAR, 2, 60000, 5, 0.2, 4, 20),
        Stage(NEAR, 1, 160000, 5, 0.15, 2, 20),
        Stage(NEAR, 1, 160000, 4, 0.15, 4, 20),
    ),
}
WHOLE_FRAME = 1.5  # times a tile's points, up to which the frame before is taken to match all of it
TILE_MARGIN = 64  # in units
LEAST_MATCHED = 0.3  # of a frame, for the one before to be of use
MOST_STRAIN = 0.35  # beyond which one thing has been forced into the shape of another
BLUR = 4.5  # the side of the finest patches of a lossy frame, in errors
SHIFT_BITS = 100  # with what a frame saves by having no motion at all


class Found(NamedTuple):
    shift: np.ndarray
    box: Box | None = None
    levels: int = 0
    residuals: bytes = b""


def worths(error: float, quality: float | None, usual_luma: float) -> tuple[float, float]:
    """The bits that a point's squared miss costs: of a unit in height, and of a level in luma.

    Both are fitted to what the coders save. Colour gains by its step, or else by its noise.
    """
    step = 0.0 if quality is None else 400 * math.exp(-quality / 22)
    return 1 / (20 + 170 * error**2.3), 1 / (12 * usual_luma**2 + 0.09 * step**2)


def plain_shift(positions: np.ndarray, places: np.ndarray) -> np.ndarray | None:
    """The one shift that takes each place to the position in its row, if there is one."""
    if positions.shape != places.shape:
        return None
    shift = positions[:, :1] - places[:, :1]
    is_same = all((places[:, ::n] + shift == positions[:, ::n]).all() for n in (997, 1))
    return shift[:, 0] if is_same else None


def stages_for(effort: str, error: float) -> list[Stage]:
    """A lossy frame has nothing to tell at scales under its `error`, which is in units."""
    finest = round(math.log2(max(BLUR * error, 2)))
    stages = [stage._replace(scale=max(stage.scale, finest)) for stage in PLANS[effort]]
    return [stage._replace(lattice=max(stage.lattice, stage.scale + 2)) for stage in stages]


def surfaces_of(frames: Sequence[Frame], boxes: Sequence[Box], scale: int) -> list[Surface]:
    lumas = [frame.lumas() for frame in frames]
    is_coloured = all(each is not None for each in lumas)
    return [
        Surface(box, frame.places, each if is_coloured else None, scale)
        for frame, box, each in zip(frames, boxes, lumas, strict=True)
    ]


def settled(fit: Fit, last: Stage, error: float, quality: float | None) -> Found | None:
    """What is worth coding of a fit."""
    patches, box = fit.sample(last)[0], fit.source.box
    moves = fit.lattice.at(spots_of(patches, fit.lattice), fit.moves)
    misses, matched = fit.misses(last, moves), LEAST_MATCHED * fit.target.mass
    if not (
        np.isfinite(moves).all()
        and fit.strain() < MOST_STRAIN
        and misses.height_weights.sum() > matched
    ):
        return None
    height, luma = worths(error, quality, misses.usual_luma)
    metrics = misses.pulls(patches, height, luma * fit.source.is_coloured).metrics

    def cost_of(shift: np.ndarray) -> float:
        left = moves - shift[:, None]
        return float(dot(left, times(metrics, left)).sum()) + SHIFT_BITS * shift.any()

    usual = np.rint(np.median(moves[:, :: moves.shape[1] // 2048 + 1], axis=1))
    shift = min(np.zeros(3, np.float32), usual, key=cost_of)
    pulls = Pulls(metrics, times(metrics, moves - shift[:, None]))
    levels, residuals = encode_moves(fit.lattices, patches, pulls)
    # Within its own error, a lossy frame of a still scene would be bent towards the truth.
    rises = np.maximum(np.abs(dot(patches.normals, moves)) - error, 0)
    stake = height * (misses.height_weights * rises**2).sum()
    stake += luma * (misses.luma_weights * dot(patches.slopes, moves) ** 2).sum()
    if stake < SHIFT_BITS + 8 * len(residuals):
        return Found(np.zeros(3))
    return Found(shift * np.float64(box.unit), box, levels, residuals)


@np.errstate(all="ignore")
def search_field(
    now: Frame, before: Frame, error: float, quality: float | None, effort: str
) -> Found | None:
    """None if the two frames have little in common."""
    if (shift := plain_shift(now.places, before.places)) is not None:
        return Found(shift)
    (low, high), (first, last) = now.bulk_span(), before.bulk_span()
    is_tiny = min(len(now.records), len(before.records)) < FEWEST_POINTS
    if is_tiny or not LEAST_UNIT * WIDEST < (high - low).max() < GREATEST_UNIT:
        return Found(np.zeros(3))
    unit = now.unit(low, high)
    if not (is_whole := len(before.records) < WHOLE_FRAME * len(now.records)):
        first = np.fmax(first, low - TILE_MARGIN * unit)
        last = np.fmin(last, high + TILE_MARGIN * unit)
    box, stages = Box(first, last, unit), stages_for(effort, error / unit)
    if not ((first <= last).all() and box.extent < WIDEST - 1):
        return None
    if box.top < stages[-1].scale:
        return Found(np.zeros(3))
    source, target = surfaces_of((before, now), (box, Box(low, high, unit)), stages[-1].scale)
    if not (source.mass and target.mass):
        return None
    source.weigh_as(target)
    finest = min(stages[-1].lattice, box.top)
    while len(source[finest].codes) > MOST_CELLS:
        finest += 1
    fit = Fit(source, target, lattices_over(source[finest].codes, finest, box.top), is_whole)
    if is_whole:
        fit.start(stages[0])
    for stage in stages:
        fit.run(stage)
    return settled(fit, stages[-1], error / unit, quality)
