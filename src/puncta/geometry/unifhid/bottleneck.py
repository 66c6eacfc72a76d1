"""The entropy bottleneck: codes a level's rounded latents, a few decisions each.

A decision's logit comes from the ancestral features, and moves with the share of the earlier
neighbours' latents that were not zero.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from puncta.geometry.unifhid.modules import LATENTS
from puncta.jit import inline, kernel
from puncta.nn.functions import sigmoid
from puncta.nn.lanes import LANES, aligned, fma, ints, least, most
from puncta.nn.memory import get, put
from puncta.stream.range_coder import TOTAL, RangeCoder, code_bit, with_room

LARGEST = 24
SUREST = 256
DECISIONS = LANES // LATENTS


class Decision(IntEnum):
    """The first three ask if a latent is not zero, after none, one or more that were not."""

    NEGATIVE = 3
    OVER_ONE = 4
    OVER_MORE = 7


class Trace(NamedTuple):
    """What training needs of each node, or else of the last."""

    answers: np.ndarray  # by decision: 1 for yes and -1 for no, the last time that it was asked
    activity: np.ndarray


@inline
def code_latent(
    coder: RangeCoder, chances: np.ndarray, answers: np.ndarray, earlier: int, value: int
) -> int:
    size, decision = 0, min(earlier, 2)
    while size < LARGEST:
        more = code_bit(coder, chances[decision], abs(value) > size)
        answers[decision] = 2 * more - 1
        if not more:
            break
        size, decision = size + 1, min(Decision.OVER_ONE.value + size, Decision.OVER_MORE.value)
    if not size:
        return 0
    negative = code_bit(coder, chances[Decision.NEGATIVE.value], value < 0)
    answers[Decision.NEGATIVE.value] = 2 * negative - 1
    return -size if negative else size


@kernel
def code_nodes(
    coder: RangeCoder,
    odds: np.ndarray,
    table: np.ndarray,
    latents: np.ndarray,
    work: tuple[np.ndarray, np.ndarray],
    trace: Trace,
) -> None:
    chances, busy = work
    for node in range(len(latents)):
        neighbours, total = 0, 0
        for other in table[node]:
            earlier = 0 < other <= node
            neighbours, total = neighbours + earlier, total + busy[other] * earlier
        row = min(node, len(trace.activity) - 1)
        trace.activity[row] = activity = np.sqrt(np.float32(total / (neighbours + 0.5)))
        chance = sigmoid(fma(get(odds, 3 * node + 1), activity, get(odds, 3 * node)))
        put(chances, 0, ints(least(most(chance * TOTAL, SUREST), TOTAL - SUREST)))
        for channel in range(LATENTS):
            own = slice(channel * DECISIONS, (channel + 1) * DECISIONS)
            known = int(latents[node, channel])
            value = code_latent(coder, chances[own], trace.answers[row, own], busy[node + 1], known)
            latents[node, channel] = value
            busy[node + 1] += value != 0


def new_trace(nodes: int = 1) -> Trace:
    return Trace(np.zeros((nodes, LANES), np.float32), np.zeros(nodes, np.float32))


def code_latents(
    coder: RangeCoder, odds: np.ndarray, table: np.ndarray, latents: np.ndarray, trace: Trace
) -> RangeCoder:
    """Decoding fills in `latents`, and encoding reads them."""
    coder = with_room(coder, 2 * LATENTS * len(latents) + int(np.abs(latents[:, :LATENTS]).sum()))
    work = aligned(LANES, np.int32), np.zeros(len(latents) + 1, np.uint8)
    code_nodes(coder, odds, table, latents, work, trace)
    return coder
