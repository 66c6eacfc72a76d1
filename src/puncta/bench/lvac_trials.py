"""The LVAC paper's experiments, as the real round trips that each of them needs."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import NamedTuple

import puncta
from puncta.errors import SettingsError
from puncta.metrics import Reference

QUALITIES = 25.0, 40.0, 55.0, 70.0
NETWORKS, LEVELS = ("mlp256", "mlp64", "pa"), (27, 24, 21)


class Setup(NamedTuple):
    """One curve."""

    label: str
    codec: str = "lvac"
    settings: tuple[str, ...] = ()
    effort: str = "default"


def fitted(network: str, level: int, weights: str = "sent", normalise: str = "on") -> Setup:
    notes = " shipped" * (weights == "shipped") + " unnormalised" * (normalise == "off")
    settings = f"network={network} level={level} weights={weights} normalise={normalise}"
    return Setup(f"{network} {level}{notes}", settings=tuple(settings.split()))


RGB, YUV = (Setup(f"RAHT+RLGR {s.upper()}", "raht-rlgr", (f"space={s}",)) for s in ("rgb", "yuv"))
FLAT = [("linear", level) for level in (30, *LEVELS)]
CURVED = [(network, level) for level in LEVELS for network in NETWORKS]
SENT, SHIPPED = ([fitted(*pair, weights) for pair in CURVED] for weights in ("sent", "shipped"))
EXPERIMENTS = {
    "baselines": [YUV, *(fitted(*pair) for pair in FLAT)],
    "networks": SENT,
    "generalisation": [*SENT, *SHIPPED],
    "side-information": [*SENT, *SHIPPED],
    "normalisation": [
        fitted(*pair, "sent", each) for pair in FLAT + CURVED for each in ("on", "off")
    ],
    "hull": [fitted(*FLAT[0]), *SENT, *SHIPPED],
    "encoder": [
        Setup("paper's tools", settings=("network=paper",)),
        Setup("ours, default"),
        Setup("ours, fast", effort="fast"),
    ],
}


@dataclass(frozen=True)
class Trial:
    file: str
    label: str
    quality: float
    points: int
    attribute_bytes: int
    network_bytes: int
    rgb: float
    yuv: float
    encode_cpu_s: float
    decode_cpu_s: float


def experiments_in(names: str) -> list[str]:
    chosen = list(EXPERIMENTS) if names == "all" else names.split(",")
    if unknown := [name for name in chosen if name not in EXPERIMENTS]:
        raise SettingsError(f"--lvac takes all, or of {', '.join(EXPERIMENTS)}, not {unknown[0]!r}")
    return chosen


def setups_of(experiments: Iterable[str]) -> list[Setup]:
    return list(dict.fromkeys([RGB, *(each for name in experiments for each in EXPERIMENTS[name])]))


class Subject:
    """A file's positions and colour."""

    def __init__(self, name: str, path: Path, threads: int) -> None:
        cloud = puncta.read(path)
        if not {"red", "green", "blue"} <= set(cloud.fields) or not len(cloud):
            raise SettingsError(f"{path}: the experiments need points with red, green and blue")
        colours = {name: cloud[name] for name in ("red", "green", "blue")}
        self.name, self.cloud, self.threads = (
            name,
            puncta.Cloud(cloud.positions, **colours),
            threads,
        )
        self.reference = Reference(self.cloud, threads=threads)

    def trial(self, setup: Setup, quality: float, extra: Sequence[str] = ()) -> Trial:
        """`extra` settings are for the curves that fit something."""
        start, fits = time.process_time(), setup.codec == "lvac" and setup.effort != "fast"
        data = puncta.encode(
            self.cloud,
            attribute_codec=setup.codec,
            attribute_quality=quality,
            effort=setup.effort,
            set=(*setup.settings, *extra) if fits else setup.settings,
            threads=self.threads,
        )
        middle = time.process_time()
        decoded = puncta.decode(data, threads=self.threads)
        times, found = (
            (middle - start, time.process_time() - middle),
            self.reference.compare(decoded),
        )
        sizes = len(decoded), puncta.info(data).attribute_bytes, network_bytes(data) if fits else 0
        return Trial(
            self.name, setup.label, quality, *sizes, found.rgb or 0, found.yuv or 0, *times
        )


def network_bytes(data: bytes) -> int:
    with puncta.open(data) as stream:
        tiles = map(stream.functions.tile, range(stream.info.tiles))
        functions = [
            each for tile in tiles for group in tile.groups for each in group.field.functions
        ]
    return sum(len(function.changes.pack()) for function in functions if function.changes)


def trials_of(
    files: Mapping[str, Path],
    setups: Sequence[Setup],
    qualities: Sequence[float],
    extra: Sequence[str],
    threads: int,
) -> Iterator[Trial]:
    for name, path in files.items():
        subject = Subject(name, path, threads)
        for setup in setups:
            # Without rate-distortion choices a step spends more bits, so these go coarser too.
            coarser = [max(min(qualities) - 15, 0)] * (setup.codec != "lvac")
            yield from (subject.trial(setup, quality, extra) for quality in (*coarser, *qualities))


def to_tsv(trials: Iterable[Trial]) -> str:
    rows = [tuple(column.name for column in fields(Trial)), *map(astuple, trials)]
    return "".join(
        "\t".join(f"{c:.6g}" if isinstance(c, float) else str(c) for c in row) + "\n"
        for row in rows
    )
