"""LVAC's own settings, as `--set KEY=VALUE` gives them."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Self

from puncta.attributes.options import KEYS, Options
from puncta.errors import SettingsError
from puncta.stream.chunk import Coder

AUTO, BLEND, PAPER, SENT, SHIPPED = "auto", "blend", "paper", "sent", "shipped"
PAPER_NETWORKS = "linear", "pa", "mlp64", "mlp256"
LEVELS = tuple(range(30, -1, -3))
MOST_ITERATIONS = 1_000_000
WORDS = {
    "network": (AUTO, BLEND, PAPER, *PAPER_NETWORKS),
    "level": (AUTO, *map(str, LEVELS)),
    "weights": (AUTO, SENT, SHIPPED),
    "normalise": ("on", "off"),
    "schedule": ("quick", PAPER),
}
"""The values of each key, with the default first."""
OWN_KEYS = (*WORDS, "iterations")


@dataclass(frozen=True)
class Choices(Options):
    """The options of the learned RAHT, which codes the latents, and LVAC's own.

    Where there are several, the encoder takes what costs least in rate and distortion.
    """

    networks: tuple[str, ...] = (BLEND,)
    level: int | None = None
    weights: tuple[str, ...] = (SHIPPED, SENT)
    normalised: bool = True
    papers_schedule: bool = False
    iterations: int | None = None
    effort: str = "default"

    @property
    def may_be_exact(self) -> bool:
        return False

    @classmethod
    def of(cls, settings: Iterable[str], effort: str) -> Self:
        own = {key: value for key, _, value in (each.partition("=") for each in settings)}
        if unknown := [key for key in own if key not in (*OWN_KEYS, *KEYS[Coder.RAHT])]:
            keys = ", ".join((*OWN_KEYS, *KEYS[Coder.RAHT]))
            raise SettingsError(f"lvac has no setting {unknown[0]!r}, only {keys}")
        given = {key: own.get(key, words[0]).lower() for key, words in WORDS.items()}
        for key, words in WORDS.items():
            if given[key] not in words:
                raise SettingsError(f"{key} must be one of {', '.join(words)}, not {own[key]!r}")
        network, weights = given["network"], given["weights"]
        normalised, papers_schedule = given["normalise"] == "on", given["schedule"] == PAPER
        if network == AUTO:
            network = BLEND if normalised and not papers_schedule else PAPER
        if network == BLEND and (papers_schedule or not normalised):
            raise SettingsError("normalise and schedule are settings of the paper's networks only")
        if effort == "fast" and (network != BLEND or weights == SENT or "iterations" in own):
            raise SettingsError("fast effort fits nothing: it has only blend, with shipped weights")
        if effort != "fast" and not find_spec("torch"):
            raise SettingsError(
                "fitting LVAC needs torch: pip install '.[train]' in puncta's folder, "
                "or use --effort fast"
            )
        if weights == AUTO and (effort == "fast" or papers_schedule):
            weights = SENT if papers_schedule else SHIPPED
        if network != BLEND:
            own.setdefault("space", "rgb")
        others = [f"{key}={value}" for key, value in own.items() if key not in OWN_KEYS]
        return cls(
            **vars(Options.parse("raht", others, effort)),
            networks=PAPER_NETWORKS if network == PAPER else (network,),
            level=None if given["level"] == AUTO else int(given["level"]),
            weights=(SHIPPED, SENT) if weights == AUTO else (weights,),
            normalised=normalised,
            papers_schedule=papers_schedule,
            iterations=iterations_in(own["iterations"]) if "iterations" in own else None,
            effort=effort,
        )


def iterations_in(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= MOST_ITERATIONS):
        raise SettingsError(f"iterations must be from 1 to {MOST_ITERATIONS}, not {text!r}")
    return int(text)
