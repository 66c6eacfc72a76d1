"""Finds the steps in which a sensor reports azimuth and range. Encoder only.

In each ring a value is `step * tick + offset + side * nearness`. The last term is for azimuths: a
beam that starts beside the axis seems to turn as its target comes nearer.
"""

from typing import NamedTuple

import numpy as np

from puncta.geometry.scan.groups import Groups, typical, wrapped

BINS, PADDING, WINDOW = 2048, 8, 4  # the window is in usual steps
FAINTEST_PEAK, MOST_PEAKS = 0.12, 96
PAIRS, TRIES, SHARPENINGS = 2048, 2, 3
COARSER_GAIN = 0.1  # bits, so that a step twice as long wins a tie
LAGS = np.array([1, 1, 5, 23, 101, 431])
LEAST_AGREEMENT = 0.3


class Ticks(NamedTuple):
    step: float
    offsets: np.ndarray
    sides: np.ndarray
    miss: float = 0.0  # on average


def likeliest_steps(changes: np.ndarray, usual: float, least: float) -> list[float]:
    """Of the periods in a histogram of changes, those that would code them in the fewest bits."""
    width = WINDOW * max(usual, 3 * least)
    sizes = np.abs(changes)
    sizes = sizes[sizes < width]
    counts = np.bincount(np.rint(sizes * (BINS / width)).astype(np.int64), minlength=BINS + 1)
    scores = np.fft.rfft(counts * np.hanning(2 * BINS + 1)[BINS:], BINS * PADDING).real[
        : BINS * PADDING // 4
    ]
    middle = scores[1:-1]
    is_peak = (middle > scores[:-2]) & (middle >= scores[2:]) & (middle > FAINTEST_PEAK * scores[0])
    steps = width * PADDING / (np.flatnonzero(is_peak) + 1)
    steps = steps[np.argsort(-middle[is_peak], kind="stable")]
    steps = steps[(steps > least) & (steps < width / 3)][:MOST_PEAKS, None]
    if not len(steps):
        return []
    sizes = sizes[:: len(sizes) // PAIRS + 1]
    ticks = np.rint(sizes / steps)
    steps = (ticks * sizes).sum(axis=1, keepdims=True) / (ticks * ticks).sum(1, keepdims=True)
    misses = np.abs(sizes - ticks * steps).mean(axis=1) + usual * 1e-5
    spread = np.abs(ticks - np.rint(usual / steps)).mean(axis=1) + 1e-9
    entropy = np.log2(1 + spread) + spread * np.log2(1 + 1 / spread) + np.minimum(spread, 1)
    bits = np.log2(misses) + entropy - COARSER_GAIN * np.log2(steps[:, 0])
    return steps[np.argsort(bits)[: min(TRIES, np.isfinite(bits).sum())], 0].tolist()


def fit_sides(
    groups: Groups, changes: np.ndarray, approaches: np.ndarray, step: float, widest: float
) -> np.ndarray:
    """From neighbours at ever more different ranges, as far as what is known keeps them in step."""
    sides = np.zeros(len(groups))
    for doubt in widest, widest / 3, widest / 12:
        misses = wrapped(changes - groups.each(sides) * approaches, step)
        risks = np.square(approaches * (6 * doubt / step))
        noise = 2 * typical(misses) + step * 1e-4
        weights = approaches / (
            (1 + risks * risks) * (1 + np.square(misses / noise) / (4 + risks * 64))
        )
        sides += groups.sums(weights * misses) / (
            groups.sums(weights * approaches) + (noise / doubt) ** 2
        )
    return sides


def fit_ticks(
    groups: Groups, values: np.ndarray, step: float, usual: float, nearness: np.ndarray | None
) -> Ticks | None:
    """Sharpen a rough step, and find each ring's offset and what is left of its side.

    None if the values do not keep to the step for a whole turn.
    """
    picks = np.arange(0, len(values), len(values) // (4 * PAIRS) + 1)
    others = picks - np.resize(LAGS, len(picks))
    changes = (values[picks] - values[others])[others >= groups.each(groups.starts[:-1])[picks]]
    for reach in 2, 8, 32, 128, 512, np.inf:
        near = changes[np.abs(changes) < reach * max(usual, step)]
        ticks = np.rint(near / step)
        misses = near - ticks * step
        weights = ticks / (1 + np.square(misses / (3 * typical(misses) + step * 1e-9)))
        step += (weights * misses).sum() / ((weights * ticks).sum() + 1e-9)
    against = np.zeros(len(values)) if nearness is None else nearness
    ridge, (thin, picks) = (typical(against) / 1000) ** 2, groups.thinned(4 * PAIRS)
    for _ in range(SHARPENINGS):
        ticks, _ = rounded(thin, values[picks], step)
        # What each ring's line leaves of the misses, against what it leaves of the ticks.
        misses = values[picks] - ticks * step
        left, lever = (thin.lines(against[picks], part, ridge).misses for part in (misses, ticks))
        weights = lever / (1 + np.square(left / (4 * typical(left) + step * 1e-12)))
        step += (weights * left).sum() / ((weights * lever).sum() + 1e-9)
    ticks, agreement = rounded(groups, values, step)
    if not agreement > LEAST_AGREEMENT:
        return None
    sides, offsets, misses = groups.lines(against, values - ticks * step, ridge)
    return Ticks(step, offsets, sides, float(np.abs(misses).mean()))


def slip_of(changes: np.ndarray, step: float) -> float | None:
    """A finer step, if changes that are mostly `step` slip by one and the same now and then."""
    slips = np.abs(wrapped(changes, step))
    slips = slips[slips > 16 * typical(slips) + step / MOST_PEAKS]
    is_regular = len(slips) > 2 and typical(slips - typical(slips)) < typical(slips) / 32
    return step / round(step / typical(slips)) if is_regular else None


def rounded(groups: Groups, values: np.ndarray, step: float) -> tuple[np.ndarray, float]:
    """To ticks, from each ring's mean phase. Also how well the phases agree, up to 1."""
    phases = (wrapped(values, step) * (2 * np.pi / step)).astype(np.float32)
    cosines, sines = groups.sums(np.cos(phases)), groups.sums(np.sin(phases))
    offsets = np.arctan2(sines, cosines) / (2 * np.pi)
    return np.rint(values / step - groups.each(offsets)), np.hypot(cosines, sines).sum() / len(
        values
    )
