"""What a user may ask of the encoder, checked once for the API and the command line alike."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np

from puncta.attributes.lvac.choices import Choices
from puncta.attributes.options import Options, number_in
from puncta.errors import SettingsError
from puncta.nn.models import Model

EFFORTS = ("fast", "default", "best")
GEOMETRY_CODECS = ("auto", "octree", "unifhid", "scan")
EXACT = "exact"
LEAST_STEP, GREATEST_STEP = 1e-30, 1e30
MAX_THREADS = 1024
KEY_INTERVAL = 32
LEAST_BPP, GREATEST_BPP = 1e-6, 1e6

Steps = tuple[float, float, float]
Quality = float | str | None
"""A number, `EXACT`, or None: which is exact too, unless there is a rate to spend."""
FieldNames = str | Iterable[str]
OwnSettings = str | Iterable[str] | Mapping[str, object]


@dataclass(frozen=True)
class Settings:
    effort: str = "default"
    reorder: bool = False
    precision: Steps | None = None
    fields: tuple[str, ...] | None = None
    model: Model | None = None
    verify: bool = False
    threads: int | None = None
    attribute_quality: Quality = None
    geometry_quality: Quality = None
    bpp: float | None = None
    attribute_codec: str = "auto"
    set: tuple[str, ...] = ()
    """The attribute coder's own settings, each as KEY=VALUE."""
    geometry_codec: str = "auto"
    allow_loss: bool = False
    key_interval: int = KEY_INTERVAL
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.effort not in EFFORTS:
            raise SettingsError(f"effort must be {', '.join(EFFORTS)}, not {self.effort!r}")
        for step in self.precision or ():
            if not is_step(step):
                raise SettingsError(
                    f"precision must be positive ({LEAST_STEP:g} to {GREATEST_STEP:g}), not {step}"
                )
        check_threads(self.threads)
        if not isinstance(self.key_interval, Integral) or self.key_interval < 1:
            raise SettingsError(
                f"key interval must be a whole number, 1 or more, not {self.key_interval!r}"
            )
        self._check_loss()

    def fingerprint(self) -> bytes:
        """Of all that a single cloud's stream depends on."""
        unrelated = "verify", "threads", "scheduler", "allow_loss", "key_interval"
        own = {**vars(self), "model": self.model and self.model.digest}
        return repr([pair for pair in own.items() if pair[0] not in unrelated]).encode()

    def _check_loss(self) -> None:
        self.attribute_options()
        if self.geometry_codec not in GEOMETRY_CODECS:
            raise SettingsError(
                f"geometry codec must be {', '.join(GEOMETRY_CODECS)}, not {self.geometry_codec!r}"
            )
        if self.bpp is not None and isinstance(self.attribute_quality, float):
            raise SettingsError("give a rate or an attribute quality, not both")
        if self.bpp is not None and self.attribute_quality and self.geometry_quality is not None:
            raise SettingsError(
                "with exact attributes and a geometry quality, a rate has nothing to spend on"
            )
        if self.precision and self.moves:
            raise SettingsError(
                "a precision and lossy geometry would both move the points: "
                "drop --precision, or add --geometry-quality exact"
            )
        if not self.approximates and (self.set or self.attribute_codec != "auto"):
            raise SettingsError("an attribute codec or its settings need a quality or a rate")

    @property
    def moves(self) -> bool:
        """Whether geometry is lossy."""
        return self._is_lossy(self.geometry_quality)

    @property
    def approximates(self) -> bool:
        """Whether attributes are lossy."""
        return self._is_lossy(self.attribute_quality)

    def _is_lossy(self, quality: Quality) -> bool:
        return self.bpp is not None if quality is None else quality != EXACT

    def attribute_options(self) -> Options:
        if self.attribute_codec == "lvac":
            return Choices.of(self.set, self.effort)
        return Options.parse(self.attribute_codec, self.set, self.effort)

    @classmethod
    def parse(
        cls,
        *,
        effort: str = "default",
        reorder: bool = False,
        precision: float | str | Sequence[float] | None = None,
        fields: FieldNames | None = None,
        model: Model | str | PathLike[str] | None = None,
        verify: bool = False,
        threads: int | None = None,
        quality: Quality = None,
        attribute_quality: Quality = None,
        geometry_quality: Quality = None,
        bpp: float | str | None = None,
        attribute_codec: str = "auto",
        set: OwnSettings | None = None,
        geometry_codec: str = "auto",
        allow_loss: bool = False,
        key_interval: int = KEY_INTERVAL,
        scheduler: str | None = None,
    ) -> Self:
        """From the API's keywords, which also take what is typed on the command line."""
        both = parse_quality("quality", quality, None)
        if both is not None and bpp is not None:
            raise SettingsError("give a rate or a quality, not both")
        if None not in (both, attribute_quality, geometry_quality):
            raise SettingsError("with a quality for each half, --quality has nothing left to set")
        return cls(
            effort,
            bool(reorder),
            None if precision is None else parse_steps(precision),
            parse_fields(fields),
            model if model is None or isinstance(model, Model) else Model.load(Path(model)),
            verify,
            threads,
            parse_quality("attribute quality", attribute_quality, both),
            parse_quality("geometry quality", geometry_quality, both),
            None if bpp is None else number_in(LEAST_BPP, GREATEST_BPP, "bpp", bpp),
            attribute_codec,
            parse_own_settings(set or ()),
            geometry_codec,
            bool(allow_loss),
            key_interval,
            scheduler,
        )


def parse_quality(name: str, quality: Quality, default: Quality) -> Quality:
    if quality is None:
        return default
    return EXACT if quality == EXACT else number_in(0, 100, name, quality)


def number_of(quality: Quality) -> float | None:
    return None if isinstance(quality, str) else quality


def parse_own_settings(own: OwnSettings) -> tuple[str, ...]:
    if isinstance(own, Mapping):
        return tuple(f"{key}={value}" for key, value in own.items())
    return (own,) if isinstance(own, str) else tuple(own)


def is_deep(geometry_codec: str, effort: str) -> bool:
    """Whether exact octrees go through UniFHiD."""
    return geometry_codec == "unifhid" or (geometry_codec, effort) == ("auto", "best")


def is_step(step: float) -> bool:
    return LEAST_STEP <= step <= GREATEST_STEP


def check_threads(threads: int | None) -> None:
    if threads is not None and threads not in range(1, MAX_THREADS + 1):
        raise SettingsError(f"threads must be a whole number, 1 to {MAX_THREADS}, not {threads!r}")


def parse_steps(precision: float | str | Sequence[float]) -> Steps:
    try:
        parts = precision.split(",") if isinstance(precision, str) else np.ravel(precision)
        # By way of text, so that a float32's 0.02 stays 0.02.
        steps = [float(str(part)) for part in parts]
        x, y, z = steps * 3 if len(steps) == 1 else steps
    except ValueError:
        raise SettingsError(f"precision must be one number or three, not {precision!r}") from None
    return x, y, z


def parse_fields(fields: FieldNames | None) -> tuple[str, ...] | None:
    if fields is None:
        return None
    names = tuple(map(str.strip, fields.split(",")) if isinstance(fields, str) else fields)
    if not names or not all(names):
        raise SettingsError(f"fields must be a list of names, not {fields!r}")
    return names
