"""Finds the quality at which a whole file comes just under a size."""

import math
from collections.abc import Callable

import numpy as np

from puncta.attributes.options import FINEST_QUALITY
from puncta.errors import SettingsError

LEAST_SHARE, AIM = 0.97, 0.986  # of the size asked for
MOST_TRIES = 12
HALVINGS = 14


def meet_rate(
    bpp: float,
    points: int,
    write: Callable[[float | None], int],
    estimate: Callable[[float], float],
) -> None:
    """Call `write` until the last file that it wrote has the rate.

    It takes a quality and gives the file's size. With None it leaves the lossy fields out, and from
    then on `estimate` guesses their bytes.
    """
    if not points:
        raise SettingsError("it has no points, so no rate in bits a point can be met")
    budget, fixed = bpp * points / 8, write(None)
    low, high = 0.0, float(FINEST_QUALITY)
    sizes: dict[float, int] = {}
    while len(sizes) < MOST_TRIES:
        misses = {q: max(size - fixed, 1) / (estimate(q) + 1) for q, size in sorted(sizes.items())}
        quality = quality_for(AIM * budget - fixed, low, high, estimate, misses)
        if quality in sizes:
            break
        sizes[quality] = size = write(quality)
        if size <= budget and (size >= LEAST_SHARE * budget or quality == FINEST_QUALITY):
            return
        low, high = (quality, high) if size <= budget else (low, quality)
    # In a very small file, sizes may jump over the whole window.
    if (size := sizes.get(low) or write(low)) > budget:
        least = math.ceil(8000 * size / points) / 1000
        raise SettingsError(
            f"{bpp:g} bpp cannot be met with exact geometry: the least is {least:g}"
        )
    write(low)


def quality_for(
    size: float,
    low: float,
    high: float,
    estimate: Callable[[float], float],
    misses: dict[float, float],
) -> float:
    """Where the estimate reaches `size`, once scaled by how far out it was at other qualities."""

    def expected(quality: float) -> float:
        miss = np.interp(quality, [*misses], [*misses.values()]) if misses else 1
        return (estimate(quality) + 1) * float(miss)

    if expected(high) <= size:
        return high
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if expected(middle) <= size else (low, middle)
    return low
