"""What a user may ask of the lossy attribute coders."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from puncta.attributes.groups import Space
from puncta.errors import SettingsError
from puncta.stream.chunk import Coder

CODERS = {"auto": Coder.RAHT, "raht": Coder.RAHT, "raht-rlgr": Coder.RAHT_RLGR}
COLOUR_SPACES = {"yuv": Space.YUV, "rgb": Space.RGB}
LIMITS = {"chroma": (0.1, 10.0), "price": (0.0, 1.0)}
KEYS = {Coder.RAHT: ("space", *LIMITS), Coder.RAHT_RLGR: ("space", "chroma")}

STEP_AT_QUALITY = {0: 480, 10: 300, 50: 40, 90: 6.5, 100: 1.5, 120: 0.06}
"""For a peak of 255. Only a rate can ask for more than 100."""
FINEST_QUALITY = max(STEP_AT_QUALITY)


def step_at(quality: float) -> float:
    return math.exp(np.interp(quality, [*STEP_AT_QUALITY], np.log([*STEP_AT_QUALITY.values()])))


@dataclass(frozen=True)
class Options:
    coder: Coder = Coder.RAHT
    space: Space = Space.YUV  # of colour
    chroma: float | None = None  # the step of U and V over that of Y, if not left to the encoder
    price: float = 0.09  # of a bit, in squared steps
    threaded: bool = True  # whether a large tile is cut in two

    @property
    def may_be_exact(self) -> bool:
        """Where that is smaller. The other coders are asked for by name, for what they are."""
        return self.coder is Coder.RAHT

    @classmethod
    def parse(cls, codec: str, settings: Iterable[str], effort: str) -> Self:
        if codec not in CODERS:
            raise SettingsError(
                f"attribute codec must be {', '.join(CODERS)} or lvac, not {codec!r}"
            )
        coder, own = CODERS[codec], dict(setting.partition("=")[::2] for setting in settings)
        if unknown := [key for key in own if key not in KEYS[coder]]:
            raise SettingsError(
                f"{coder.label} has no setting {unknown[0]!r}, only {', '.join(KEYS[coder])}"
            )
        if (space := own.get("space", "yuv").lower()) not in COLOUR_SPACES:
            raise SettingsError(f"space must be {' or '.join(COLOUR_SPACES)}, not {space!r}")
        if space == "rgb" and "chroma" in own:
            raise SettingsError("chroma has no meaning with space=rgb")
        numbers = {key: number_in(*LIMITS[key], key, own[key]) for key in LIMITS if key in own}
        return cls(coder, COLOUR_SPACES[space], threaded=effort != "best", **numbers)


def number_in(least: float, most: float, name: str, given: Any) -> float:
    try:
        if least <= (number := float(given)) <= most:
            return number
    except (TypeError, ValueError):
        pass
    raise SettingsError(f"{name} must be a number from {least:g} to {most:g}, not {given!r}")
