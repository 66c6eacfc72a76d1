"""Gives moved points their fields, from the original points that they are matched with.

Colour and reflectance are judged in both directions: each original against the mean of its nearest
moved points, and each moved point against the mean of its nearest originals. The worse one counts,
so the values minimise a weighted sum of the two, under the weight that comes nearest to levelling
them. Every other field is the nearest original's.
"""

from collections.abc import Sequence

import numpy as np

from puncta.attributes import spans
from puncta.attributes.groups import Group, Space, find_groups
from puncta.geometry.matching import Matches, Pairing
from puncta.jit import kernel

FORWARD_WEIGHTS = np.array([0.3, 0.5, 0.7, 0.85, 0.95, 0.999])
SAMPLE = 8192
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


@np.errstate(all="ignore")
def blend_group(group: Group, original: np.ndarray, moved: np.ndarray, pairing: Pairing) -> None:
    columns, targets = group.columns(original)[0], group.columns(moved)[0]
    kept = spans.scaled(columns, group.space).kept
    usable = np.ones(len(original), np.bool_)
    if kept is not None:
        usable &= ~kept.any(axis=0)
    if (not_bytes := group.not_bytes(original)) is not None:
        usable &= ~not_bytes
    values = levelled(columns, usable, pairing)
    # A NaN or a marker for missing data is handed on as it is, and enters no mean.
    changes = usable[pairing.back.first]
    if group.space is Space.DIRECTION:
        lengths, nearest = spans.lengths_of(values), spans.lengths_of(np.array(targets, float))
        changes &= lengths > SHORTEST_NORMAL * nearest
        values *= nearest / lengths
    for target, row in zip(targets, values, strict=True):
        np.copyto(target, row if target.dtype.kind == "f" else np.rint(row), "unsafe", changes)


def levelled(columns: Sequence[np.ndarray], usable: np.ndarray, pairing: Pairing) -> np.ndarray:
    """Channels x moved points."""
    there, back = pairing
    values = np.array(columns, np.float64)
    claimed, nearest = np.zeros((2, len(values) + 1, len(back.first)))
    add_up(values, usable, (there.sources, there.sources, there.targets), claimed)
    add_up(values, usable, (back.sources, back.targets, back.sources), nearest)
    sums, claims = claimed[:-1], claimed[-1]
    means = nearest[:-1] / np.maximum(nearest[-1], 1e-9)

    def mixed(forward: float, rows: np.ndarray | slice) -> np.ndarray:
        weight = forward / (1 - forward) * len(back.first) / len(there.first)
        return (weight * sums[:, rows] + means[:, rows]) / (weight * claims[rows] + 1)

    ours, pairs, groups = sampled(there, usable)
    theirs = np.flatnonzero(usable[back.first])
    theirs = theirs[:: len(theirs) // SAMPLE + 1]

    def worse_error(forward: float) -> float:
        seen = np.array([np.bincount(groups, row) for row in mixed(forward, there.targets[pairs])])
        errors = (
            values[:, ours] - seen / np.bincount(groups),
            mixed(forward, theirs) - means[:, theirs],
        )
        return max(float(np.square(each).mean()) for each in errors)

    has_sample = len(ours) and len(theirs)
    return mixed(min(FORWARD_WEIGHTS, key=worse_error) if has_sample else 0.5, slice(None))


def sampled(matches: Matches, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Some of the usable sources, their pairs, and which of them each pair belongs to."""
    sources = np.flatnonzero(usable)
    sources = sources[:: len(sources) // SAMPLE + 1]
    starts, stops = (np.searchsorted(matches.sources, sources + end) for end in (0, 1))
    groups = np.repeat(np.arange(len(sources)), stops - starts)
    return sources, np.arange(len(groups)) + (stops - np.cumsum(stops - starts))[groups], groups


@kernel
def add_up(
    values: np.ndarray, usable: np.ndarray, pairs: tuple[np.ndarray, ...], sums: np.ndarray
) -> None:
    """Pairs that tie for one source share a weight of 1. The last row of `sums` has the weights."""
    (sources, originals, moved), start = pairs, 0
    while start < len(sources):
        stop = start + 1
        while stop < len(sources) and sources[stop] == sources[start]:
            stop += 1
        for pair in range(start, stop):
            if usable[originals[pair]]:
                weight = 1 / (stop - start)
                sums[len(values), moved[pair]] += weight
                for channel in range(len(values)):
                    sums[channel, moved[pair]] += weight * values[channel, originals[pair]]
        start = stop
