"""Picks, for each channel, the earlier ones that say most about it."""

from collections.abc import Sequence

import numpy as np

from puncta.values.bits import runs_of
from puncta.values.coder import REFERENCES

REACH = 64  # channels looked back over
SAMPLE_STRIDE = 4


def changes_of(cells: np.ndarray) -> np.ndarray:
    """Steps between records, as whole numbers that no outlier dominates."""
    steps = np.diff(runs_of(cells).astype(np.int64))
    steps = steps[:: SAMPLE_STRIDE if len(steps) > 8192 else 1]
    return (np.sign(steps) * np.frexp(steps)[1]).astype(np.float64)


def choose_references(channels: Sequence[np.ndarray], skipped: int) -> list[tuple[int, ...]]:
    """The first `skipped` channels are never picked."""
    changes = [changes_of(cells) for cells in channels]
    sizes = np.array([np.square(row).sum() + 1 for row in changes])
    chosen: list[tuple[int, ...]] = []
    for number, own in enumerate(changes):
        first = max(number - REACH, min(skipped, number))
        earlier = np.reshape(changes[first:number], (number - first, len(own)))
        # Sums of small whole numbers are exact in any order, so every machine picks the same.
        together = np.square(np.einsum("cn,n->c", earlier, own))
        in_size = np.square(np.einsum("cn,n->c", np.abs(earlier), np.abs(own)))
        likeness = (together + in_size / 256) / sizes[first:number]
        best = np.argsort(-likeness, kind="stable")[:REFERENCES]
        chosen.append(tuple(first + int(index) for index in best))
    return chosen
