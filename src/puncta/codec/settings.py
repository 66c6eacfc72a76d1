"""What a user may ask of the encoder, checked once for the API and the command line alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np

from puncta.errors import SettingsError
from puncta.nn.models import Model

EFFORTS = ("fast", "default")
LEAST_STEP, GREATEST_STEP = 1e-30, 1e30
MAX_THREADS = 1024

Steps = tuple[float, float, float]
FieldNames = str | Iterable[str]


@dataclass(frozen=True)
class Settings:
    effort: str = "default"
    reorder: bool = False
    precision: Steps | None = None
    fields: tuple[str, ...] | None = None
    model: Model | None = None
    verify: bool = False
    threads: int | None = None

    def __post_init__(self) -> None:
        if self.effort not in EFFORTS:
            raise SettingsError(f"effort must be {' or '.join(EFFORTS)}, not {self.effort!r}")
        for step in self.precision or ():
            if not is_step(step):
                raise SettingsError(
                    f"precision must be positive ({LEAST_STEP:g} to {GREATEST_STEP:g}), not {step}"
                )
        check_threads(self.threads)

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
    ) -> Self:
        """From the API's keywords, which also take what is typed on the command line."""
        return cls(
            effort,
            bool(reorder),
            None if precision is None else parse_steps(precision),
            parse_fields(fields),
            model if model is None or isinstance(model, Model) else Model.load(Path(model)),
            verify,
            threads,
        )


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
