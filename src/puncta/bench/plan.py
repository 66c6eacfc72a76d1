"""What a benchmark is asked to measure."""

import shutil
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, Self

from puncta.bench import gpcc
from puncta.bench.results import Case, Result
from puncta.codec.settings import EFFORTS, GEOMETRY_CODECS, check_threads
from puncta.errors import SettingsError

MODULES_OF_CODEC = {
    "gpcc": (),
    "draco": ("DracoPy",),
    "laz": ("laspy", "lazrs"),
    "xz": ("_lzma",),
    "zstd": (),
    "puncta": (),
}
ATTRIBUTE_CODECS = ("raht", "raht-rlgr")


def is_installed(codec: str) -> bool:
    if codec == "gpcc":
        return shutil.which(gpcc.PROGRAM) is not None
    return all(find_spec(module) for module in MODULES_OF_CODEC[codec])


@dataclass(frozen=True)
class Plan:
    cases: tuple[str, ...] = (Case.EXACT, Case.GRID)
    codecs: tuple[str, ...] | None = None
    """By default, all that are installed."""
    efforts: tuple[str, ...] = EFFORTS
    attribute_codecs: tuple[str, ...] = ATTRIBUTE_CODECS
    geometry_codecs: tuple[str, ...] = ("auto",)
    qualities: tuple[float, ...] = (10, 30, 50, 70, 90)
    threads: int = 2
    repeats: int = 1
    quick: bool = False
    """Run everything just once: no warming up, and no fresh process."""
    peers: tuple[Result, ...] | None = None
    """Results that stand in for running the rivals."""

    def __post_init__(self) -> None:
        _check_names("case", self.cases, tuple(Case))
        _check_names("codec", self.codecs or (), tuple(MODULES_OF_CODEC))
        _check_names("effort", self.efforts, EFFORTS)
        _check_names("attribute codec", self.attribute_codecs, (*ATTRIBUTE_CODECS, "lvac"))
        _check_names("geometry codec", self.geometry_codecs, GEOMETRY_CODECS)
        check_threads(self.threads)
        if self.repeats < 1:
            raise SettingsError(f"repeats must be at least 1, not {self.repeats}")
        if not all(0 <= quality <= 100 for quality in self.qualities):
            raise SettingsError("qualities must be from 0 to 100")
        for codec in self.codecs or ():
            if self.peers is None and not is_installed(codec):
                needs = " and ".join(MODULES_OF_CODEC[codec]) or f"{gpcc.PROGRAM} on the PATH"
                raise SettingsError(f"{codec} is not installed: it needs {needs}")

    @classmethod
    def parse(cls, **options: Any) -> Self:
        """From the command line, where a list is one word with commas, and None is the default."""
        given: dict[str, Any] = {
            name: tuple(dict.fromkeys(map(str.strip, value.split(","))))
            if isinstance(value, str)
            else value
            for name, value in options.items()
            if value is not None
        }
        try:
            given["qualities"] = tuple(map(float, given.get("qualities", cls.qualities)))
        except ValueError:
            raise SettingsError(
                f"qualities must be numbers, not {options['qualities']!r}"
            ) from None
        return cls(**given)

    def missing_rivals(self) -> list[str]:
        wanted = filter(self._wants, MODULES_OF_CODEC) if self.peers is None else ()
        return [codec for codec in wanted if not is_installed(codec)]

    def runs(self, codec: str) -> bool:
        is_given = self.peers is not None and codec != "puncta"
        return self._wants(codec) and not is_given and is_installed(codec)

    def given_results(self, file: str, case: Case) -> list[Result]:
        return [
            result
            for result in self.peers or ()
            if (result.file, result.case) == (file, case)
            and (family := result.codec.partition("-")[0]) != "puncta"
            and self._wants(family)
        ]

    def _wants(self, codec: str) -> bool:
        return self.codecs is None or codec in self.codecs


def _check_names(what: str, names: tuple[str, ...], known: tuple[str, ...]) -> None:
    for name in names:
        if name not in known:
            raise SettingsError(f"there is no {what} {name!r}: choose from {', '.join(known)}")
