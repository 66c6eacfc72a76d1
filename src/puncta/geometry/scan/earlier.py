"""A field of the sweep before, as the context of the same field in this one."""

from typing import NamedTuple, Self

import numpy as np

from puncta.geometry.scan.channel import Coded, Prior
from puncta.geometry.scan.exact import Sweep
from puncta.geometry.scan.past import History
from puncta.geometry.scan.sensor import MAX_TICK
from puncta.nn.carry import Adapted
from puncta.nn.models import Models
from puncta.values.scales import Scale, Table, Whole

MOST_LISTED = 1 << 16


class Earlier(NamedTuple):
    """What a field with no line leaves to the next frame. `cells` are by record."""

    scale: Scale
    cells: np.ndarray
    history: History
    nets: list[Adapted | None]

    def on(self, scale: Scale) -> Self:
        """In another scale's cells."""
        old, new = entries_of(self.scale), entries_of(scale)
        values, means, ages = self.history
        if old is not None and new is not None:
            ranks = np.searchsorted(np.sort(new), old).astype(np.float32)
            cells, values = (
                ranks[own.astype(int).clip(0, len(old) - 1)] for own in (self.cells, values)
            )
        else:
            shift = min(max(self.scale.zero - scale.zero, -MAX_TICK), MAX_TICK)
            cells, values = self.cells + np.float32(shift), values + np.float32(shift)
        history = History(values, means + (values - self.history.values), ages)
        return self._replace(scale=scale, cells=cells, history=history)


def entries_of(scale: Scale) -> np.ndarray | None:
    """The ordinal of each cell's value, if that is easily listed."""
    if isinstance(scale, Whole) and scale.limit <= MOST_LISTED:
        step, first = np.array([scale.step, scale.first], np.uint64)
        return np.arange(scale.limit, dtype=np.uint64) * step + first
    return scale.entries.astype(np.uint64) if isinstance(scale, Table) else None


def code_slab(
    sweep: Sweep, number: int, given: np.ndarray | bytes, earlier: Earlier | None, models: Models
) -> tuple[Coded, History]:
    slab = sweep.slabs[number]
    if not (earlier and slab.outlook):
        coded = slab.code_reading(models, given, None)
        return coded, History.begun(coded.values, coded.values)
    twins = earlier.history.at(slab.outlook.pairs)
    forecast = slab.outlook.of_reading(slab.ranges, earlier.cells, twins)
    net = earlier.nets[min(number, len(earlier.nets) - 1)]
    coded = slab.code_reading(models, given, Prior(forecast, None, net))
    return coded, twins.continued(coded.values, coded.values)


def usable(earlier: object, sweep: Sweep) -> Earlier | None:
    """If it is the field of the very sweep that this one is predicted from."""
    past = sweep.slabs[0].past
    if past and isinstance(earlier, Earlier) and len(earlier.history.ages) == len(past.trace.ticks):
        return earlier
    return None


def left_by(scale: Scale, cells: np.ndarray, slabs: list[tuple[Coded, History]]) -> Earlier:
    history = History.joined([own for _, own in slabs])
    cells = cells.clip(0, MAX_TICK).astype(np.float32)
    return Earlier(scale, cells, history, [coded.net for coded, _ in slabs])
