"""Gives moved points their fields, from the original points that they are matched with.

Colour and reflectance are judged in both directions: each original against the mean of its nearest
moved points, and each moved point against the mean of its nearest originals. The worse one counts,
which is nearly always the first, so the values minimise a sum that weighs it more. Every other
field is the nearest original's.
"""

import numpy as np

from puncta.attributes import spans
from puncta.attributes.groups import Group, Space, find_groups
from puncta.geometry.matching import Pairing
from puncta.jit import kernel

FORWARD = np.float32(4)  # the weight of an original's error, against a moved point's
OVERSHOOT = np.float32(1.5)  # with which one step comes as near the minimum as six without
WEIGHT = 3  # a row has up to three channels, and then this: 1, or 0 if all are blank
TINY = np.float32(1e-9)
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
    blended = fitted(values, pairing, group.space.is_colour)[:, : len(columns)].T
    if group.space is Space.DIRECTION:
        changes &= spans.lengths_of(2 * blended / spans.PEAK - 1) > SHORTEST_NORMAL
    rows = slice(None) if changes.all() else np.flatnonzero(changes)
    spans.restore(group.columns(moved)[0], rows, list(blended[:, rows]), span, group.space)


def fitted(values: np.ndarray, pairing: Pairing, averages_ties: bool) -> np.ndarray:
    """A weighted mean is the minimum unless originals see the mean of several moved points.

    That blurs, so a step of Jacobi's iteration then sharpens: it is worth 8% of a body's bits.
    """
    (there, back), count = pairing, len(pairing.back.first)
    nearest = added(values, (back.sources, back.targets, back.sources), count)
    claims = there.sources, there.sources, there.targets
    sums = FORWARD * added(values, claims, count) + nearest
    weights = np.maximum(sums[:, WEIGHT:], TINY)
    means = np.divide(sums, weights, out=sums)
    if averages_ties and len(there.sources) > len(values):
        seen = added(means, (there.sources, there.targets, there.sources), len(values))
        seen *= values[:, WEIGHT:] / np.maximum(seen[:, WEIGHT:], TINY)
        slope = FORWARD * added(np.subtract(values, seen, out=seen), claims, count)
        slope += nearest - nearest[:, WEIGHT:] * means
        means += slope * (OVERSHOOT / weights)
    return means


def added(values: np.ndarray, pairs: tuple[np.ndarray, ...], count: int) -> np.ndarray:
    """`pairs` are their sources in order, the rows of `values`, and the sums that those go to."""
    sums = np.zeros((count, WEIGHT + 1), np.float32)
    add_up(values, pairs, sums)
    return sums


@kernel
def add_up(values: np.ndarray, pairs: tuple[np.ndarray, ...], sums: np.ndarray) -> None:
    """Pairs that tie for one source share a weight of 1."""
    (sources, rows, places), start = pairs, 0
    while start < len(sources):
        stop = start + 1
        while stop < len(sources) and sources[stop] == sources[start]:
            stop += 1
        share = np.float32(1 / (stop - start))
        for pair in range(start, stop):
            for channel in range(WEIGHT + 1):
                sums[places[pair], channel] += share * values[rows[pair], channel]
        start = stop
