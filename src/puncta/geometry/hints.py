"""What a deeper model tells the octree's net: its features, and how its guesses have fared."""

from typing import NamedTuple

import numpy as np

from puncta.geometry.neighbourhood import EARLIER, ROUTES_EARLIER, Level, home_at
from puncta.jit import inline
from puncta.nn.lanes import LANES
from puncta.nn.memory import put_lane

FEATURES, CHILDREN = 2 * LANES, 8
HINT_INPUTS = 6 * LANES
NEAREST_FIRST = np.argsort(np.square(EARLIER).sum(axis=1), kind="stable")


class Hints(NamedTuple):
    features: np.ndarray
    logits: np.ndarray  # of each node's children, in its first columns
    surprises: np.ndarray  # by home: each child less its chance, or 0 until coded

    @classmethod
    def of(cls, level: Level, features: np.ndarray, logits: np.ndarray) -> "Hints":
        return cls(features, logits, np.zeros((len(level.children), CHILDREN), np.float32))


NO_HINTS = Hints(*(np.zeros((0, CHILDREN), np.float32) for _ in range(3)))


@inline
def soft_sign(logit: float) -> float:
    """Near twice the chance, less one."""
    return logit / np.sqrt(np.float32(4) + logit * logit)


@inline
def show_hints(hints: Hints, level: Level, node: int, units: np.ndarray, lane: int) -> None:
    for feature in range(FEATURES):
        put_lane(units, feature, lane, hints.features[node, feature] * np.float32(0.4))
    for child in range(CHILDREN):
        put_lane(units, FEATURES + child, lane, hints.logits[node, child] * np.float32(0.2))
    home = level.homes[node]
    for rank in range((len(units) - FEATURES) // CHILDREN - 1):
        other = home_at(level, home, ROUTES_EARLIER[home & 7, NEAREST_FIRST[rank]])
        for child in range(CHILDREN):
            put_lane(
                units, FEATURES + (rank + 1) * CHILDREN + child, lane, hints.surprises[other, child]
            )


@inline
def note_surprise(hints: Hints, level: Level, node: int) -> None:
    home = level.homes[node]
    for child in range(CHILDREN):
        sign = np.float32(2 * (np.int64(level.children[home]) >> child & 1) - 1)
        hints.surprises[home, child] = sign - soft_sign(hints.logits[node, child])
