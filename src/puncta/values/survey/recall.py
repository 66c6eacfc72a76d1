"""Tables of what followed a context before. All lanes share them, so they fill quickly."""

import numpy as np

from puncta.jit import inline
from puncta.nn.lanes import LANES, Floats, Ints, floats
from puncta.nn.memory import gather, get_lane, put

TABLES, SLOT_BITS = 3, 13
TABLE_ROWS = 2 * (TABLES << SLOT_BITS)  # a slot is two rows of four numbers
MOST_SURE, MOST_COUNTED = 6, 255


@inline
def hashed(context: Ints, more: Ints) -> Ints:
    product = (context + more + 1) * 0x3C6EF35F
    return product + (product >> 15)


@inline
def select(slots: np.ndarray, table: int, context: Ints) -> None:
    slot = (context * 0x2545F491 >> 31 - SLOT_BITS) & (1 << SLOT_BITS) - 1
    put(slots, table, slot + (table << SLOT_BITS) << 1)


@inline
def recall(tables: np.ndarray, slots: np.ndarray, table: int, context: Ints) -> tuple[Ints, Floats]:
    """The value that has lately followed the context most, and from 0 to 2 how reliably."""
    select(slots, table, context)
    value, sureness, _, _ = gather(tables, slots, table * LANES, 1)
    return value, floats(sureness) * (2 / MOST_SURE)


@inline
def memorise(tables: np.ndarray, slots: np.ndarray, table: int, lane: int, value: int) -> None:
    slot = np.uint32(get_lane(slots, table, lane))
    sureness = tables[slot, 1]
    is_right = tables[slot, 0] == value
    tables[slot, 0] = tables[slot, 0] if sureness > 1 else value
    tables[slot, 1] = min(sureness + 1, MOST_SURE) if is_right else sureness >> 1


@inline
def counted(tables: np.ndarray, slots: np.ndarray, table: int, context: Ints) -> tuple[Ints, ...]:
    """How often each of the values 0 to 7 has followed the context."""
    select(slots, table, context)
    return gather(tables, slots, table * LANES, 1) + gather(tables[1:], slots, table * LANES, 1)


@inline
def count(tables: np.ndarray, slots: np.ndarray, table: int, lane: int, value: int) -> None:
    slot = np.int64(get_lane(slots, table, lane))
    row, column = np.uint64(slot + (value >> 2)), np.uint64(value & 3)
    tables[row, column] += 1
    if tables[row, column] > MOST_COUNTED:
        for other in range(8):
            tables[slot + (other >> 2), other & 3] >>= 1
