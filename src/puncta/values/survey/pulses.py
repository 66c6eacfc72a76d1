"""The scanner's pulses: how many lie between two records, and which echo of its pulse a record is.

A count of pulses is a steadier clock than a time stamp, which is rounded. It is coded first, as a
*beat*, and then the time stamp adds only its jitter.
"""

from typing import NamedTuple

import numpy as np

SAME_PULSE, NEXT_PULSE, OFF_BEAT, BEATS = 0, 1, 2, 32  # a higher beat is one pulse less than itself
BLOCK = 64  # steps in time that share an estimate of the period
TICKS_OF_JITTER, SHARE_OF_JITTER = 2.5, 0.04
LONGEST_STEP, MOST_PULSES, MOST_ECHOES = 1 << 55, 2.0**24, 7


class Pulses(NamedTuple):
    """Each has a number for each record."""

    beats: np.ndarray
    clock: np.ndarray  # pulses since the previous record


def pulses_in(ticks: np.ndarray) -> Pulses:
    """From time stamps as int64."""
    steps = np.diff(ticks, prepend=ticks[:1]).clip(-LONGEST_STEP, LONGEST_STEP)
    is_later = steps > 0
    later = steps[is_later] if is_later.any() else np.ones(1, np.int64)
    blocks = np.sort(np.pad(later, (0, -len(later) % BLOCK), "symmetric").reshape(-1, BLOCK))
    usual = blocks[:, BLOCK // 3, None]
    is_usual = np.abs(blocks - usual) <= TICKS_OF_JITTER + SHARE_OF_JITTER * usual
    periods = (blocks * is_usual).sum(1) / is_usual.sum(1)
    period = periods[np.maximum(np.cumsum(is_later) - 1, 0) // BLOCK]
    clock = steps / period
    whole = np.rint(clock)
    is_on_beat = np.abs(clock - whole) <= TICKS_OF_JITTER / period + SHARE_OF_JITTER
    is_on_beat &= (whole >= 1) & (whole < BEATS - 1)
    beats = np.where(is_on_beat, whole + (whole > 1), OFF_BEAT * (steps != 0))
    clock = np.where(is_on_beat, whole, clock.clip(-MOST_PULSES, MOST_PULSES))
    return Pulses(beats.astype(np.uint8), (np.rint(clock * 256) / 256).astype(np.float32))


def echoes_of(beats: np.ndarray) -> np.ndarray:
    """For each record, 8 times the echoes of its pulse before it, plus those after it."""
    is_first = beats != SAME_PULSE
    is_first[0] = True
    starts = np.flatnonzero(is_first)
    pulse = np.cumsum(is_first) - 1
    rows = np.arange(len(beats))
    before, after = rows - starts[pulse], np.append(starts[1:], len(beats))[pulse] - 1 - rows
    return (8 * np.minimum(before, MOST_ECHOES) + np.minimum(after, MOST_ECHOES)).astype(np.int32)
