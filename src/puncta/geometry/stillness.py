"""Where nothing has moved, a node's children are just those that have any shade.

That is coded as one bit, without the net, while it has been all but certain.
"""

from typing import NamedTuple, Self

import numpy as np

from puncta.geometry.echoes import Echoes
from puncta.geometry.neighbourhood import CENTRE
from puncta.jit import inline
from puncta.nn.lanes import LANES
from puncta.nn.memory import get_lane
from puncta.stream.range_coder import TOTAL, RangeCoder, code_bit

KEPT, CHANGED = 1, 16  # a coded node's outcome. The sum of its earlier neighbours' tells both
CONTEXTS = 4  # by how many of those were kept. One more is for when any changed
FIRST_CHANCE, TRUSTED, SUREST, MEMORY = 0.97, 0.99, 1 - 2.0**-15, 128


class Stillness(NamedTuple):
    chances: np.ndarray  # by context, that a node is kept
    contexts: np.ndarray  # by lane
    outcomes: np.ndarray  # by home

    @classmethod
    def new(cls) -> Self:
        chances = np.full(CONTEXTS + 1, FIRST_CHANCE)
        return cls(chances, np.zeros(LANES, np.int64), np.zeros(0, np.uint8))


@inline
def shaded_children(echoes: Echoes, home: int) -> int:
    mask = 0
    for child in range(8):
        mask |= int(echoes.records[home, child >> 2] >> 8 * (child & 3) & 255 != 0) << child
    return mask


@inline
def note_outcome(stillness: Stillness, echoes: Echoes, lane: int, mask: int) -> None:
    home, context = get_lane(echoes.homes, CENTRE, lane), stillness.contexts[lane]
    is_kept, chance = mask == shaded_children(echoes, home), stillness.chances[context]
    stillness.outcomes[home] = KEPT if is_kept else CHANGED
    stillness.chances[context] = min(max(chance + (is_kept - chance) / MEMORY, 0.5), SUREST)


@inline
def code_kept(coder: RangeCoder, stillness: Stillness, echoes: Echoes, lane: int, mask: int) -> int:
    """The children of the node in a lane if they are coded as kept, or else 0."""
    total = 0
    for other in range(CENTRE):
        total += stillness.outcomes[get_lane(echoes.homes, other, lane)]
    context = stillness.contexts[lane] = min(total, CONTEXTS - 1) if total < CHANGED else CONTEXTS
    if stillness.chances[context] < TRUSTED:
        return 0
    shaded = shaded_children(echoes, get_lane(echoes.homes, CENTRE, lane))
    chance = int(stillness.chances[context] * TOTAL)
    if not (shaded and code_bit(coder, chance, int(mask == shaded))):
        return 0
    note_outcome(stillness, echoes, lane, shaded)
    return shaded
