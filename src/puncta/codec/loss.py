"""What a stream gave up: the settings as they apply to one cloud."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from puncta import formats
from puncta.attributes.groups import blanked, find_groups
from puncta.cloud import Layout, frame_of, position_fields
from puncta.codec.precision import round_positions, steps_for
from puncta.codec.records import narrow, with_fields
from puncta.codec.settings import Settings, Steps, is_step
from puncta.errors import SettingsError
from puncta.formats.untying import untied
from puncta.stream.wire import Cursor, damaged, floats, varint

REORDERED, ROUNDED, FIELDS_DROPPED, APPROXIMATED, MOVED = 1, 2, 4, 8, 16


@dataclass(frozen=True)
class Loss:
    reordered: bool = False
    steps: Steps | None = None
    fields_dropped: bool = False
    approximated: bool = False
    """Whether the continuous fields were coded to a quality."""
    moved: bool = False
    """Whether the geometry was. The points are then new ones, and their number differs."""

    @classmethod
    def asked(cls, settings: Settings, layout: Layout | None, dtype: np.dtype) -> Self:
        kept = with_fields(dtype, settings.fields, layout)
        moved = settings.moves and position_fields(kept) is not None
        if moved and not settings.allow_loss and (lost := untied(layout)[1]):
            raise SettingsError(
                f"lossy geometry cannot keep the {lost}: pass --allow-loss to go without, "
                "or --geometry-quality exact"
            )
        if moved and frame_of(layout).mixes_units:
            raise SettingsError(
                "lossy geometry needs one unit on all axes, but x and y are in degrees: pass "
                "--geometry-quality exact, and --precision with a step for each axis"
            )
        if moved and layout and layout.placement and not layout.placement.is_one_frame:
            raise SettingsError(
                "lossy geometry needs one frame, but each scan has its own: pass "
                "--geometry-quality exact, or encode exactly and decode to PLY or LAS first"
            )
        is_free = settings.reorder or settings.approximates
        return cls(
            moved or (is_free and not formats.order_is_fixed(layout)),
            settings.precision and steps_for(kept, settings.precision, frame_of(layout)),
            kept != dtype,
            settings.approximates and bool(find_groups(kept)),
            moved,
        )

    def layout_after(self, layout: Layout | None) -> Layout | None:
        """If it is another, the tail has gone too."""
        return untied(layout)[0] if self.moved else layout

    @property
    def keeps_values(self) -> bool:
        return not (self.steps or self.fields_dropped or self.approximated or self.moved)

    @property
    def keeps_all(self) -> bool:
        return self.keeps_values and not self.reordered

    def apply(self, records: np.ndarray, kept: np.dtype) -> np.ndarray:
        """The values that the tile coder is to keep, still in their order."""
        records = narrow(records, kept)
        return round_positions(records, self.steps) if self.steps else records

    def promised(self, records: np.ndarray) -> np.ndarray:
        """What decoded records have in common with the source's, after `apply`."""
        return blanked(records) if self.approximated or self.moved else records

    def pack(self) -> bytes:
        flags = (
            REORDERED * self.reordered
            + ROUNDED * bool(self.steps)
            + FIELDS_DROPPED * self.fields_dropped
            + APPROXIMATED * self.approximated
            + MOVED * self.moved
        )
        return varint(flags) + floats(self.steps or ())

    @classmethod
    def unpack(cls, cursor: Cursor) -> Self:
        flags = cursor.varint(most=REORDERED | ROUNDED | FIELDS_DROPPED | APPROXIMATED | MOVED)
        steps = None
        if flags & ROUNDED:
            x, y, z = cursor.floats(3)
            steps = x, y, z
            if not all(map(is_step, steps)):
                raise damaged("the header has an impossible precision")
        others = (bool(flags & flag) for flag in (FIELDS_DROPPED, APPROXIMATED, MOVED))
        return cls(bool(flags & REORDERED), steps, *others)
