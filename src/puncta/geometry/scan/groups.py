"""Arrays that hold one ring after another, and robust fits to each ring."""

from typing import NamedTuple, Self

import numpy as np

from puncta.jit import kernel

MOST_ROUNDS = 16
OUTLIER = 3.0  # spreads at which a point counts half


class Lines(NamedTuple):
    slopes: np.ndarray
    intercepts: np.ndarray
    misses: np.ndarray  # for each point


class Groups:
    """Ring `j` has the entries from `starts[j]` to `starts[j + 1]`, and at least one."""

    def __init__(self, counts: np.ndarray) -> None:
        self.counts = counts
        self.starts = np.append(0, np.cumsum(counts, dtype=np.int64))

    def __len__(self) -> int:
        return len(self.counts)

    def sums(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts[:-1], axis=-1)

    def each(self, by_ring: np.ndarray) -> np.ndarray:
        return np.repeat(by_ring, self.counts, axis=-1)

    def numbers(self) -> np.ndarray:
        return self.each(np.arange(len(self)))

    def steps(self, values: np.ndarray) -> np.ndarray:
        """From the entry before, and 0 at the start of a ring."""
        steps = np.diff(values, prepend=values[:1])
        steps[self.starts[:-1]] = 0
        return steps

    def thinned(self, about: int) -> tuple[Self, np.ndarray]:
        """A sample of every ring, and its entries."""
        every = int(self.starts[-1]) // about + 1
        thin = type(self)(-(-self.counts // every))
        firsts = thin.each(self.starts[:-1] - every * thin.starts[:-1])
        return thin, firsts + every * np.arange(thin.starts[-1])

    def lines(self, x: np.ndarray, y: np.ndarray, ridge: float = 0.0) -> Lines:
        """y against x, ignoring outliers. `ridge` is a variance of x too small to give a slope."""
        lines = Lines(np.empty(len(self)), np.empty(len(self)), np.empty(len(x)))
        _fit_lines(self.starts, x, y, ridge + 1e-100, lines)
        return lines


@kernel
def _fit_lines(starts: np.ndarray, x: np.ndarray, y: np.ndarray, ridge: float, out: Lines) -> None:
    """Least squares with Cauchy weights, until the spread of the misses stops shrinking."""
    for ring in range(len(starts) - 1):
        points = range(starts[ring], starts[ring + 1])
        origin, slope, level, reach = x[starts[ring]], 0.0, 0.0, 1e200
        for _ in range(MOST_ROUNDS):
            total = by_x = by_xx = by_miss = by_x_miss = by_squares = 0.0
            for point in points:
                along = x[point] - origin
                miss = y[point] - level - slope * along
                weight = reach / (reach + miss * miss)
                total, by_x = total + weight, by_x + weight * along
                by_xx, by_miss = by_xx + weight * along * along, by_miss + weight * miss
                by_x_miss += weight * along * miss
                by_squares += weight * miss * miss
            mean, mean_miss = by_x / total, by_miss / total
            covariance = by_x_miss / total - mean * mean_miss
            change = (covariance - ridge * slope) / (abs(by_xx / total - mean * mean) + ridge)
            slope, level = slope + change, level + mean_miss - change * mean
            left = abs(by_squares / total - mean_miss * mean_miss - change * covariance)
            last, reach = reach, OUTLIER * OUTLIER * left + 1e-100
            if reach > 0.7 * last:
                break
        out.slopes[ring], out.intercepts[ring] = slope, level - slope * origin
        for point in points:
            out.misses[point] = y[point] - level - slope * (x[point] - origin)


def typical(values: np.ndarray) -> float:
    """About the median size."""
    sizes = np.abs(values[:: len(values) // 2048 | 1])
    return float(np.partition(sizes, len(sizes) // 2)[len(sizes) // 2]) if len(sizes) else 0.0


def wrapped(values: np.ndarray, period: float | np.ndarray) -> np.ndarray:
    """Less the nearest multiple of the period."""
    return values - np.rint(values / period) * period
