"""What is known of the records while a channel is coded."""

from typing import NamedTuple

import numpy as np

from puncta.jit import inline
from puncta.nn.lanes import Floats, floats, least
from puncta.nn.memory import get

NEIGHBOURS = 6
LONGEST_GAP = 48.0  # pulses; after more, the beam is somewhere else


class Scene(NamedTuple):
    """Arrays by turn. Those that a role does not read may be empty."""

    active: np.ndarray  # lanes in use, by row
    beats: np.ndarray
    clock: np.ndarray
    echoes: np.ndarray
    points: np.ndarray  # turn, (three axes in coding order, echoes)
    neighbours: np.ndarray  # for each turn in a row; with none, the previous records serve
    table: np.ndarray  # turn, (value, miss as float bits, first reference, second reference)
    references: tuple[np.ndarray, ...]  # the misses of the two references and of the first axis
    grid: np.ndarray  # bucket, the last turns that fell in it
    slots: np.ndarray  # rows of integers to work in
    work: np.ndarray  # and of floats
    unit: float  # one over the side of a cell that holds a few points
    upright: float  # 1 where the first axis counts in the distance to a neighbour, or else 0


@inline
def echoes_around(scene: Scene, row: int) -> tuple[Floats, Floats]:
    """How many echoes of the same pulse come before and after."""
    echoes = get(scene.echoes, row)
    return floats(echoes >> 3), floats(echoes & 7)


@inline
def kind_of(echoes: Floats) -> Floats:
    """0 for an only echo, 1 for a first, 2 for a last and 3 for one between."""
    return (echoes > 7) * 2.0 + ((echoes & 7) > 0)


@inline
def echo_inputs(scene: Scene, row: int) -> tuple[Floats, ...]:
    before, after = echoes_around(scene, row)
    previous = get(scene.echoes, row - 1) > 7
    return least(before, 1.0), least(after, 1.0), (before + after) * 0.5, previous


@inline
def is_jump(scene: Scene, row: int) -> Floats:
    clock = get(scene.clock, row)
    return (clock > LONGEST_GAP) + (clock < 0.0)
