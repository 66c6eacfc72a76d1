"""What a stream gave up: the settings as they apply to one cloud."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from puncta import formats
from puncta.attributes.groups import blanked, find_groups
from puncta.cloud import Layout
from puncta.codec.precision import round_positions, steps_for
from puncta.codec.records import narrow, with_fields
from puncta.codec.settings import Settings, Steps, is_step
from puncta.stream.wire import Cursor, damaged, floats, varint

REORDERED, ROUNDED, FIELDS_DROPPED, APPROXIMATED = 1, 2, 4, 8


@dataclass(frozen=True)
class Loss:
    reordered: bool = False
    steps: Steps | None = None
    fields_dropped: bool = False
    approximated: bool = False
    """Whether the continuous fields were coded to a quality."""

    @classmethod
    def asked(cls, settings: Settings, layout: Layout | None, dtype: np.dtype) -> Self:
        kept = with_fields(dtype, settings.fields)
        return cls(
            (settings.reorder or settings.is_lossy) and not formats.order_is_fixed(layout),
            settings.precision and steps_for(kept, settings.precision),
            kept != dtype,
            settings.is_lossy and bool(find_groups(kept)),
        )

    @property
    def keeps_values(self) -> bool:
        return self.steps is None and not self.fields_dropped and not self.approximated

    @property
    def keeps_all(self) -> bool:
        return self.keeps_values and not self.reordered

    def apply(self, records: np.ndarray, kept: np.dtype) -> np.ndarray:
        """The values that the tile coder is to keep, still in their order."""
        records = narrow(records, kept)
        return round_positions(records, self.steps) if self.steps else records

    def promised(self, records: np.ndarray) -> np.ndarray:
        """What decoded records have in common with the source's, after `apply`."""
        return blanked(records) if self.approximated else records

    def pack(self) -> bytes:
        flags = (
            REORDERED * self.reordered
            + ROUNDED * bool(self.steps)
            + FIELDS_DROPPED * self.fields_dropped
            + APPROXIMATED * self.approximated
        )
        return varint(flags) + floats(self.steps or ())

    @classmethod
    def unpack(cls, cursor: Cursor) -> Self:
        flags = cursor.varint(most=REORDERED | ROUNDED | FIELDS_DROPPED | APPROXIMATED)
        steps = None
        if flags & ROUNDED:
            x, y, z = cursor.floats(3)
            steps = x, y, z
            if not all(map(is_step, steps)):
                raise damaged("the header has an impossible precision")
        return cls(
            bool(flags & REORDERED), steps, bool(flags & FIELDS_DROPPED), bool(flags & APPROXIMATED)
        )
