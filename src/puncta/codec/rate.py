"""Finds the qualities at which a whole file comes just under a size."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from puncta.attributes.options import FINEST_QUALITY
from puncta.codec.loss import Loss
from puncta.codec.settings import Settings
from puncta.errors import SettingsError

LEAST_SHARE, AIM = 0.97, 0.986  # of the size asked for
TRUSTED_TRIES, MOST_TRIES, MOST_SHARINGS = 4, 16, 5
HALVINGS = 14
GEOMETRY_SHARE = 0.2  # a first guess
NEAR = 3  # qualities that differ by less share the bits about equally well

Estimate = Callable[[float], float]
"""Bytes at a quality."""


class Plan(NamedTuple):
    """Geometry without a quality is as the settings say.

    Attributes without one are left out, and can be estimated from then on.
    """

    geometry: float | None
    attributes: float | None
    only_rounds: bool = False


class Rate:
    """Each method writes until the last file written has the rate, and gives its size."""

    def __init__(
        self,
        settings: Settings,
        points: int,
        write: Callable[[Plan], int],
        geometry_bytes: Estimate,
        attribute_bytes: Estimate,
    ) -> None:
        if not points:
            raise SettingsError("it has no points, so no rate in bits a point can be met")
        self.settings, self.bpp, self.points, self._write = (
            settings,
            settings.bpp or 0,
            points,
            write,
        )
        self.geometry_bytes, self.attribute_bytes = geometry_bytes, attribute_bytes
        self._plan = Plan(None, None)

    def write(self, geometry: float | None, attributes: float | None) -> int:
        self._plan = self._plan._replace(geometry=geometry, attributes=attributes)
        return self._write(self._plan)

    def spend(self, loss: Loss) -> int:
        if not loss.moved or self.settings.geometry_quality is not None:
            return self.spend_on_attributes()
        spend = self.spend_on_both if loss.approximated else self.spend_on_geometry
        if (size := spend()) > self.budget and self.settings.geometry_codec == "auto":
            # A guessed surface keeps every point's exact fields.
            self._plan = self._plan._replace(only_rounds=True)
            size = spend()
        return size

    def confirm(self, write: Callable[[Plan], int], guessed: int) -> int:
        """Goes on with a true `write`, from the plan whose size was only `guessed`."""
        self._write, (geometry, attributes, _), size = write, self._plan, guessed
        if attributes is not None:
            estimate = shifted(self.attribute_bytes, attributes, size)
            size = self.meet(lambda quality: self.write(geometry, quality), estimate, 0)
            attributes = self._plan.attributes
            if geometry is None or LEAST_SHARE * self.budget <= size <= self.budget:
                return size
        assert geometry is not None
        estimate = shifted(self.geometry_bytes, geometry, size)
        return self.meet(lambda quality: self.write(quality, attributes), estimate, 0)

    @property
    def budget(self) -> float:
        return self.bpp * self.points / 8

    def spend_on_attributes(self, geometry: float | None = None, fixed: int = 0) -> int:
        fixed = fixed or self.write(geometry, None)
        return self.meet(lambda quality: self.write(geometry, quality), self.attribute_bytes, fixed)

    def spend_on_geometry(self, attributes: float | None = None) -> int:
        return self.meet(lambda quality: self.write(quality, attributes), self.geometry_bytes, 0)

    def spend_on_both(self) -> int:
        """The scales of quality are matched, so the best trade has about one quality for both.

        Geometry is slow to code, so it only comes near that, and the attributes take up the rest.
        """
        quality = solve(self.geometry_bytes, GEOMETRY_SHARE * self.budget, 0, FINEST_QUALITY)
        sizes: dict[float, int] = {}
        while quality not in sizes:
            sizes[quality] = fixed = self.write(quality, None)
            geometry = corrected(self.geometry_bytes, sizes)
            both = summed(geometry, self.attribute_bytes)
            wanted = solve(both, LEAST_SHARE * self.budget, 0, FINEST_QUALITY)
            is_near = abs(wanted - quality) < NEAR and fixed < AIM * self.budget
            if not (is_near or wanted in sizes or len(sizes) == MOST_SHARINGS):
                quality = wanted
        size = self.spend_on_attributes(quality, fixed) if fixed < self.budget else math.inf
        if size > self.budget:
            return self.spend_on_geometry(0.0)
        if size >= LEAST_SHARE * self.budget or quality == FINEST_QUALITY:
            return int(size)
        # Where even the finest attributes leave room, geometry takes it.
        if self.write(quality, FINEST_QUALITY) <= self.budget:
            return self.spend_on_geometry(FINEST_QUALITY)
        return self.spend_on_attributes(quality)

    def meet(self, write: Callable[[float], int], estimate: Estimate, fixed: int) -> int:
        """Gives the last file's size, which is over the budget only at quality 0."""
        low, high = 0.0, float(FINEST_QUALITY)
        sizes: dict[float, int] = {}
        while len(sizes) < MOST_TRIES:
            expected = corrected(estimate, {q: size - fixed for q, size in sizes.items()})
            quality = solve(expected, AIM * self.budget - fixed, low, high)
            # Where sizes do not follow the estimate, its corrections would only creep.
            if len(sizes) >= TRUSTED_TRIES and len(sizes) % 2 == 0:
                quality = (low + high) / 2
            if quality in sizes:
                break
            sizes[quality] = size = write(quality)
            is_full = size >= LEAST_SHARE * self.budget or quality == FINEST_QUALITY
            if size <= self.budget and is_full:
                return size
            low, high = (quality, high) if size <= self.budget else (low, quality)
        # In a very small file, sizes may jump over the whole window.
        return sizes[low] if next(reversed(sizes)) == low else write(low)

    def check(self, size: int, loss: Loss) -> None:
        if size > self.budget:
            condition = " at this geometry quality" * (self.settings.geometry_quality is not None)
            condition = condition if loss.moved else " with exact geometry"
            least = math.ceil(8000 * size / self.points) / 1000
            raise SettingsError(
                f"{self.bpp:g} bpp cannot be met{condition}: the least is {least:g}"
            )


def summed(first: Estimate, second: Estimate) -> Estimate:
    return lambda quality: first(quality) + second(quality)


def shifted(estimate: Estimate, quality: float, size: int) -> Estimate:
    """With a constant added, if it falls short of a known `size`, and scaled to meet that."""
    fixed = max(size - estimate(quality), 0)
    return corrected(lambda at: estimate(at) + fixed, {quality: size})


def corrected(estimate: Estimate, sizes: dict[float, int]) -> Estimate:
    """Scaled by how far out it was at the qualities whose `sizes` are known."""
    known = sorted(sizes)
    misses = [max(sizes[quality], 1) / (estimate(quality) + 1) for quality in known]
    return lambda at: (estimate(at) + 1) * (float(np.interp(at, known, misses)) if known else 1)


def solve(expected: Estimate, size: float, low: float, high: float) -> float:
    """The quality at which `expected` reaches `size`."""
    if expected(high) <= size:
        return high
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if expected(middle) <= size else (low, middle)
    return low
