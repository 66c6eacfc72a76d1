"""One cloud's LVAC trials as the paper's tables and plots."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import BinaryIO

import numpy as np
from scipy.interpolate import PchipInterpolator

from puncta.attributes.lvac.networks import ARCHITECTURES
from puncta.bench.curves import PANELS_ACROSS, mark_rates
from puncta.bench.lvac_trials import CURVED, EXPERIMENTS, FLAT, LEVELS, RGB, Setup, Trial, fitted
from puncta.bench.report import Table
from puncta.errors import SettingsError
from puncta.metrics import bd_rate

Curve = list[tuple[float, float]]
Panel = tuple[str, dict[str, Curve]]

RATES = 0.1, 1.0  # the bits a point over which gains are averaged
PARAMETER_BITS = {"free": 0, "as sent": None, "8 bits": 8, "32 bits": 32}


def curve_of(trials: Iterable[Trial], setup: Setup, parameter_bits: int | None = None) -> Curve:
    """Bits a point and RGB PSNR, with the network as it was sent or at some bits a parameter."""

    def bits(trial: Trial) -> int:
        if parameter_bits is None or not trial.network_bytes:
            return 8 * trial.attribute_bytes
        parameters = ARCHITECTURES[setup.label.split()[0]].parameters
        return 8 * (trial.attribute_bytes - trial.network_bytes) + parameter_bits * parameters

    return sorted((bits(t) / t.points, t.rgb) for t in trials if t.label == setup.label)


def hull_of(curves: Iterable[Curve]) -> Curve:
    """The upper convex hull of all their points."""
    hull: Curve = []
    for rate, psnr in sorted(point for curve in curves for point in curve):
        if not hull or psnr > hull[-1][1]:
            while len(hull) > 1:
                (first_rate, first_psnr), (last_rate, last_psnr) = hull[-2:]
                if (last_psnr - first_psnr) * (rate - first_rate) > (psnr - first_psnr) * (
                    last_rate - first_rate
                ):
                    break
                hull.pop()
            hull.append((rate, psnr))
    return hull


def mean_gain(anchor: Curve, tested: Curve) -> float:
    """In decibels at equal rate, over the part of `RATES` that both curves reach."""
    low, high = (
        max(anchor[0][0], tested[0][0], RATES[0]),
        min(anchor[-1][0], tested[-1][0], RATES[1]),
    )
    if low >= high:
        return math.nan
    rates = np.linspace(math.log(low), math.log(high), 64)
    return float(np.mean(psnr_by_log_rate(tested)(rates) - psnr_by_log_rate(anchor)(rates)))


def psnr_by_log_rate(curve: Curve) -> PchipInterpolator:
    best = dict(curve)  # of equal rates, the higher PSNR comes last and stays
    return PchipInterpolator(np.log(list(best)), list(best.values()))


def saving(anchor: Curve, tested: Curve) -> str:
    try:
        return f"{bd_rate(anchor, tested):+.1f}%"
    except SettingsError:
        return ""


def grid(title: str, pairs: Sequence[tuple[str, int]], cell: Callable[[str, int], str]) -> Table:
    levels, networks = (
        sorted({level for _, level in pairs})[::-1],
        dict.fromkeys(name for name, _ in pairs),
    )
    rows = [
        (
            ARCHITECTURES[name].title,
            *(cell(name, level) if (name, level) in pairs else "" for level in levels),
        )
        for name in networks
    ]
    return title, [("network", *(f"level {level}" for level in levels)), *rows]


def hulls_of(trials: Sequence[Trial]) -> dict[str, Curve]:
    return {
        f"hull, weights {name}": hull_of(
            curve_of(trials, setup, bits) for setup in EXPERIMENTS["hull"]
        )
        for name, bits in PARAMETER_BITS.items()
    }


def members_of(trials: Sequence[Trial]) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [("weights", "networks and levels")]
    for (name, bits), hull in zip(PARAMETER_BITS.items(), hulls_of(trials).values(), strict=True):
        owners = {p: s.label for s in EXPERIMENTS["hull"] for p in curve_of(trials, s, bits)}
        rows.append((name, ", ".join(dict.fromkeys(owners[point] for point in hull))))
    return rows


def tables(trials: Sequence[Trial], experiments: Sequence[str]) -> Iterator[Table]:
    def gain(curve: Curve) -> str:
        return f"{mean_gain(curve_of(trials, RGB), curve):+.2f}".replace("+nan", "")

    def normalisation(name: str, level: int) -> str:
        return saving(
            *(curve_of(trials, fitted(name, level, "sent", each), 0) for each in ("off", "on"))
        )

    for name in experiments:
        title = (
            f"{trials[0].file}, {name}: RGB PSNR over {RGB.label}, {RATES[0]:g} to {RATES[1]:g} bpp"
        )
        if name in ("baselines", "encoder"):
            gains = ((setup.label, gain(curve_of(trials, setup))) for setup in EXPERIMENTS[name])
            yield title, [("curve", "dB"), *gains]
        elif name == "networks":
            yield grid(
                f"{title}, weights free",
                CURVED,
                lambda *pair: gain(curve_of(trials, fitted(*pair), 0)),
            )
        elif name == "generalisation":
            yield grid(
                title,
                CURVED,
                lambda *pair: gain(curve_of(trials, fitted(pair[0], pair[1], "shipped"))),
            )
        elif name == "side-information":
            rows = [
                (
                    setup.label,
                    *(gain(curve_of(trials, setup, bits)) for bits in PARAMETER_BITS.values()),
                )
                for setup in EXPERIMENTS["networks"]
            ]
            yield title, [("weights", *PARAMETER_BITS), *rows]
        elif name == "normalisation":
            yield grid(
                f"{trials[0].file}, {name}: BD-rate, weights free", FLAT + CURVED, normalisation
            )
        else:
            yield f"{trials[0].file}, {name}: its members, from the lowest rate", members_of(trials)


def panels(trials: Sequence[Trial], experiments: Sequence[str]) -> Iterator[Panel]:
    def curves(setups: Iterable[Setup], bits: int | None = None) -> dict[str, Curve]:
        return {setup.label: curve_of(trials, setup, bits) for setup in setups}

    for name in experiments:
        if name in ("baselines", "encoder"):
            yield name, curves(EXPERIMENTS[name])
        elif name == "networks":
            for level in LEVELS:
                own = (fitted(*pair) for pair in CURVED if pair[1] == level)
                yield f"networks at level {level}, weights free", curves(own, 0)
        elif name == "generalisation":
            yield f"{name}: mlp256", curves(fitted("mlp256", level, "shipped") for level in LEVELS)
        elif name == "side-information":
            setup = fitted("mlp256", 24)
            yield (
                f"side information: {setup.label}",
                {label: curve_of(trials, setup, bits) for label, bits in PARAMETER_BITS.items()},
            )
        elif name == "normalisation":
            pairs = ("linear", 30), ("pa", 24), ("mlp256", 21)
            yield (
                name,
                curves(
                    (fitted(*pair, "sent", each) for pair in pairs for each in ("on", "off")), 0
                ),
            )
        else:
            yield "convex hull", hulls_of(trials)


def draw(
    files: Iterable[Sequence[Trial]], experiments: Sequence[str], file: BinaryIO, format: str
) -> None:
    from matplotlib.figure import Figure

    drawn = [(trials, panel) for trials in files for panel in panels(trials, experiments)]
    across, down = min(len(drawn), PANELS_ACROSS), math.ceil(len(drawn) / PANELS_ACROSS)
    figure = Figure(figsize=(4.4 * across, 3.5 * down), layout="constrained")
    for number, (trials, (title, curves)) in enumerate(drawn, 1):
        axes = figure.add_subplot(down, across, number, xscale="log")
        axes.plot(*zip(*curve_of(trials, RGB), strict=True), "k--", label=RGB.label)
        for label, curve in curves.items():
            axes.plot(*zip(*curve, strict=True), "o-", label=label, ms=3)
        axes.set_title(f"{trials[0].file}\n{title}", size="medium")
        axes.set(xlabel="attribute bits per point", ylabel="RGB PSNR, dB")
        mark_rates(axes)
        axes.legend(fontsize="x-small")
    figure.savefig(file, format=format, dpi=80)
