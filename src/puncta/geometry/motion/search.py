"""The encoder's side of a body's motion: its scale, how hard to look and what it is worth."""

import math
from typing import NamedTuple

import numpy as np

from puncta.formats.colour import SPELLINGS
from puncta.geometry.lossy import Bounds
from puncta.geometry.motion.fitting import Fit, Stage, from_rest, spots_of
from puncta.geometry.motion.lattice import MOST_CELLS, OUTSIDE, WIDEST, Box, codes_at, lattices_over
from puncta.geometry.motion.surface import Surface
from puncta.geometry.motion.thrift import encode_moves
from puncta.values.bits import spread_sample
from puncta.values.morton import distinct

FAR, NEAR = True, False
PLANS = {
    "fast": (
        Stage(FAR, 5, 1000, 8, 0.5, 3),
        Stage(FAR, 4, 2000, 6, 0.5, 3),
        Stage(NEAR, 3, 6000, 6, 0.3, 2),
        Stage(NEAR, 2, 16000, 5, 0.25, 3),
    ),
    "default": (
        Stage(FAR, 5, 1500, 8, 0.5, 3),
        Stage(FAR, 4, 4000, 7, 0.5, 3),
        Stage(FAR, 4, 4000, 6, 0.5, 4),
        Stage(NEAR, 3, 12000, 6, 0.3, 3),
        Stage(NEAR, 2, 30000, 5, 0.25, 3),
        Stage(NEAR, 1, 60000, 5, 0.2, 1),
        Stage(NEAR, 1, 60000, 4, 0.3, 2),
    ),
    "best": (
        Stage(FAR, 5, 1500, 8, 0.5, 4),
        Stage(FAR, 4, 5000, 7, 0.5, 5),
        Stage(FAR, 4, 5000, 6, 0.5, 6),
        Stage(FAR, 3, 12000, 5, 0.5, 4),
        Stage(NEAR, 3, 20000, 5, 0.4, 3, 20),
        Stage(NEAR, 2, 60000, 5, 0.25, 5, 20),
        Stage(NEAR, 1, 150000, 4, 0.3, 5, 20),
    ),
}
FEWEST_POINTS = 64
WHOLE_FRAME = 1.5  # times a tile's points, up to which the frame before is taken to match all of it
TILE_MARGIN = 64  # in units
LEAST_UNIT, GREATEST_UNIT = 1e-30, 1e30
SURFACE_FILL = 2.2  # points to a cell of two units, from which they count as a surface
LEAST_MATCHED = 0.3
LUMA_WEIGHTS = 0.2126, 0.7152, 0.0722


class Found(NamedTuple):
    shift: np.ndarray
    box: Box | None = None
    levels: int = 0
    residuals: bytes = b""


def lumas_of(records: np.ndarray) -> np.ndarray | None:
    """From 0 to 255."""
    names = {n.lower(): n for n in records.dtype.names or () if records.dtype[n].kind in "fiu"}
    spelling = next((each for each in SPELLINGS if set(each) <= names.keys()), None)
    if spelling is None:
        return None
    lumas = np.zeros(len(records), np.float32)
    for name, weight in zip(spelling, LUMA_WEIGHTS, strict=True):
        lumas += records[names[name]].astype(np.float32) * np.float32(weight)
    if not 0 < (brightest := float(np.abs(lumas).max())) < 65536:
        return None
    return lumas * np.float32(255 if brightest < 1.01 else 1 if brightest < 256 else 1 / 257)


def span_of(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Without NaN, and without the sign of -0.0, which only some processors would keep."""
    return np.fmin.reduce(places, axis=1) + 0.0, np.fmax.reduce(places, axis=1) + 0.0


def bulk_span(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The span, less any points that lie far from the rest."""
    sample = spread_sample(places.T)
    first, last = np.nanquantile(sample, [0.005, 0.995], axis=0)
    (low, high), room = span_of(places), (last - first).max()
    return np.fmax(low, first - room), np.fmin(high, last + room)


def unit_of(positions: np.ndarray, low: np.ndarray, high: np.ndarray) -> float:
    """The step of the points' grid, or some power of two, doubled until they form a surface."""
    least = float((high - low).max()) / WIDEST * 4
    step = Bounds.of(np.ascontiguousarray(spread_sample(positions.T).T), False).step
    unit = step if step >= least else 2.0 ** math.ceil(math.log2(least))
    ticks = Box(low, high, unit).ticks(positions)
    codes = distinct(codes_at(ticks, 0)[ticks[0] != OUTSIDE])
    while len(codes) > FEWEST_POINTS:
        parents = codes >> 3
        parents = parents[np.concatenate([[True], parents[1:] != parents[:-1]])]
        if len(codes) >= SURFACE_FILL * len(parents):
            break
        codes, unit = parents, 2 * unit
    return unit


def worths(error: float, quality: float | None, usual_luma: float) -> tuple[float, float]:
    """The bits that a point's squared miss costs: of a unit in height, and of a level in luma."""
    height = 1 / (10 + 250 * error**2.3)
    step = 0.0 if quality is None else 400 * math.exp(-quality / 22)
    return height, 0.1 / (4 * usual_luma**2 + step**2 / 2 + 1)


@np.errstate(all="ignore")
def search_field(
    now: tuple[np.ndarray, np.ndarray],
    before: tuple[np.ndarray, np.ndarray],
    error: float,
    quality: float | None,
    effort: str,
) -> Found | None:
    """From the records and the places of each frame. None if the two have little in common."""
    (records, positions), (earlier, places) = now, before
    if positions.shape == places.shape:
        shift = positions[:, 0] - places[:, 0]
        if all((places[:, ::n] + shift[:, None] == positions[:, ::n]).all() for n in (997, 1)):
            return Found(shift)
    (low, high), (first, last) = bulk_span(positions), bulk_span(places)
    if min(len(records), len(earlier)) < FEWEST_POINTS or not (
        LEAST_UNIT * WIDEST < (high - low).max() < GREATEST_UNIT
    ):
        return Found(np.zeros(3))
    unit = unit_of(positions, low, high)
    if not (is_whole := len(earlier) < WHOLE_FRAME * len(records)):
        first = np.fmax(first, low - TILE_MARGIN * unit)
        last = np.fmin(last, high + TILE_MARGIN * unit)
    box = Box(first, last, unit)
    if not ((first <= last).all() and box.extent < WIDEST - 1):
        return None
    lumas = [lumas_of(earlier), lumas_of(records)]
    is_coloured = all(each is not None for each in lumas)
    coarsening = max(round(math.log2(max(error / unit, 1e-9) * 3)) - 1, 0)
    stages = [s._replace(scale=max(s.scale, 1 + coarsening)) for s in PLANS[effort]]
    stages = [s._replace(lattice=max(s.lattice, s.scale + 2)) for s in stages]
    source, target = (
        Surface(
            each,
            cloud,
            np.zeros(cloud.shape[1], np.float32) if luma is None or not is_coloured else luma,
            stages[-1].scale,
        )
        for each, cloud, luma in zip(
            (box, Box(low, high, unit)), (places, positions), lumas, strict=True
        )
    )
    if not len(source[source.finest].codes):
        return None
    finest = min(stages[-1].lattice, box.top)
    while len(source[max(finest, source.finest)].codes) > MOST_CELLS:
        finest += 1
    if finest < source.finest:
        return Found(np.zeros(3))
    lattices = lattices_over(source[finest].codes, finest, box.top)
    fit = Fit(source, target, lattices, is_coloured)
    if is_whole:
        fit.start(stages[0])
    for stage in stages:
        fit.run(stage)
    patches = fit.sample(stages[-1])[0]
    moves = fit.lattice.at(spots_of(patches, fit.lattice), fit.moves)
    misses = fit.misses(stages[-1], moves)
    if not np.isfinite(moves).all() or not misses.height_weights.sum() > LEAST_MATCHED * len(
        records
    ):
        return None
    shift = np.rint(np.median(moves[:, :: moves.shape[1] // 2048 + 1], axis=1))
    height, luma = worths(error / unit, quality, misses.usual_luma)
    pulls = misses.pulls(patches, height, luma * is_coloured)
    pulls = from_rest(pulls._replace(forces=0 * pulls.forces), moves - shift[:, None])
    return Found(shift.astype(np.float64) * unit, box, *encode_moves(lattices, patches, pulls))
