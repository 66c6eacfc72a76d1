"""Gives moved points their fields, from the original points that they are matched with.

Colour and reflectance are judged in both directions: each original against the mean of its nearest
moved points, and each moved point against the mean of its nearest originals. The worse one counts,
so the values minimise a weighted sum of the two, under the weight that comes nearest to levelling
them. Every other field is the nearest original's.
"""

import numpy as np

from puncta.attributes import spans
from puncta.attributes.groups import Group, Space, find_groups
from puncta.geometry.matching import Matches, Pairing
from puncta.jit import kernel

FORWARD_WEIGHTS = 0.3, 0.5, 0.7, 0.85, 0.95, 0.999
SAMPLE = 8192
WEIGHT = 3  # a row has up to three channels, and then this: 1, or 0 if all are blank
SHORTEST_NORMAL = 0.5  # a shorter mean is of normals from both sides of a thin surface


def blend(original: np.ndarray, moved: np.ndarray, pairing: Pairing, bytes_only: bool) -> None:
    """Improve the continuous fields of `moved`, which hold the nearest original's values.

    Fields that will be coded exactly want `bytes_only`: a mean of wider values leaves the few that
    the file uses, and costs many times as much.
    """
    names = original.dtype.names or ()
    for group in find_groups(original.dtype):
        is_splat = names[group.fields[0]].lower().startswith(("f_", "scale", "opacity", "rot"))
        is_bytes = group.columns(original)[0][0].itemsize == 1
        if not is_splat and (is_bytes or not bytes_only):
            blend_group(group, original, moved, pairing)


def blend_group(group: Group, original: np.ndarray, moved: np.ndarray, pairing: Pairing) -> None:
    span, columns, kept = spans.scaled(group.columns(original)[0], group.space)
    values = np.zeros((len(original), WEIGHT + 1), np.float32)
    for channel, column in enumerate(columns):
        values[:, channel] = column
    values[:, WEIGHT] = 1
    # A NaN or a marker for missing data is handed on as it is, and enters no mean.
    for odd in (None if kept is None else kept.any(axis=0), group.not_bytes(original)):
        if odd is not None:
            values[odd] = 0
    changes = values[:, WEIGHT].take(pairing.back.first) > 0
    blended = levelled(values, pairing)[:, : len(columns)].T
    if group.space is Space.DIRECTION:
        changes &= spans.lengths_of(2 * blended / spans.PEAK - 1) > SHORTEST_NORMAL
    rows = slice(None) if changes.all() else np.flatnonzero(changes)
    spans.restore(group.columns(moved)[0], rows, list(blended[:, rows]), span, group.space)


def levelled(values: np.ndarray, pairing: Pairing) -> np.ndarray:
    there, back = pairing
    claimed, nearest = np.zeros((2, len(back.first), WEIGHT + 1), np.float32)
    add_up(values, (there.sources, there.sources, there.targets), claimed)
    add_up(values, (back.sources, back.targets, back.sources), nearest)

    def mixed(forward: float, rows: np.ndarray | slice) -> np.ndarray:
        weight = np.float32(forward / (1 - forward) * len(back.first) / len(there.first))
        sums = weight * claimed[rows] + nearest[rows]
        sums /= np.maximum(sums[:, WEIGHT:], 1e-9)
        return sums

    ours, pairs, starts = sampled(there)
    theirs = np.arange(0, len(back.first), len(back.first) // SAMPLE + 1)

    def worse_error(forward: float) -> float:
        seen = np.add.reduceat(mixed(forward, there.targets[pairs]), starts)
        return max(misfit(values[ours], seen), misfit(mixed(forward, theirs), nearest[theirs]))

    return mixed(min(FORWARD_WEIGHTS, key=worse_error), slice(None))


def misfit(values: np.ndarray, sums: np.ndarray) -> float:
    """The mean squared difference from weighted sums, where both have any weight."""
    means = sums / np.maximum(sums[:, WEIGHT:], 1e-9)
    return float(np.square((values - means) * values[:, WEIGHT:] * means[:, WEIGHT:]).mean())


def sampled(matches: Matches) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Some of the sources, their pairs, and where each one's start among those."""
    sources = np.arange(0, len(matches.first), len(matches.first) // SAMPLE + 1)
    firsts, stops = (np.searchsorted(matches.sources, sources + end) for end in (0, 1))
    ends = np.cumsum(counts := stops - firsts)
    return sources, np.arange(ends[-1]) + np.repeat(stops - ends, counts), ends - counts


@kernel
def add_up(values: np.ndarray, pairs: tuple[np.ndarray, ...], sums: np.ndarray) -> None:
    """Pairs that tie for one source share a weight of 1."""
    (sources, originals, moved), start = pairs, 0
    while start < len(sources):
        stop = start + 1
        while stop < len(sources) and sources[stop] == sources[start]:
            stop += 1
        share = np.float32(1 / (stop - start))
        for pair in range(start, stop):
            for channel in range(WEIGHT + 1):
                sums[moved[pair], channel] += share * values[originals[pair], channel]
        start = stop
