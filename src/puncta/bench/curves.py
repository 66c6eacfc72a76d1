"""Lossy results as rate-distortion curves: their BD-rates, and their picture."""

import math
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

from puncta.bench.results import Case, Result
from puncta.errors import SettingsError
from puncta.metrics import bd_rate

Curves = dict[str, dict[str, list[tuple[float, float]]]]
"""By file and then by codec: attribute bits per point with PSNR, in rising order."""

ANCHOR = "gpcc-raht"
PANELS_ACROSS = 3
PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


def curves_of(results: Iterable[Result]) -> Curves:
    curves: Curves = defaultdict(lambda: defaultdict(list))
    for result in results:
        rate = result.per_point(result.attribute_bytes)
        if result.case == Case.LOSSY and rate and result.psnr and math.isfinite(result.psnr):
            curves[result.file][result.codec].append((rate, result.psnr))
            curves[result.file][result.codec].sort()
    return {file: dict(by_codec) for file, by_codec in curves.items()}


def anchor_of(curves: Curves) -> str:
    """G-PCC, or without it the first codec measured."""
    codecs = _codecs_of(curves)
    return ANCHOR if ANCHOR in codecs or not codecs else codecs[0]


def bd_rates(curves: Curves, anchor: str) -> dict[str, dict[str, float]]:
    """By codec and then by file, wherever the codec's curve and the anchor's overlap."""
    rates: dict[str, dict[str, float]] = defaultdict(dict)
    for file, by_codec in curves.items():
        for codec, curve in by_codec.items():
            if codec != anchor:
                with suppress(SettingsError):
                    rates[codec][file] = bd_rate(by_codec.get(anchor, ()), curve)
    return dict(rates)


def check_drawable(path: Path) -> None:
    """Refuse before the measuring what could not be drawn after it."""
    if not find_spec("matplotlib"):
        raise SettingsError("drawing needs Matplotlib: pip install '.[bench]' in puncta's folder")
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        raise SettingsError(f"{path}: a plot must end in one of {', '.join(PICTURE_SUFFIXES)}")


def draw(curves: Curves, file: BinaryIO, format: str) -> None:
    """One panel for each file. A codec has the same colour in all of them."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    if not curves:
        raise SettingsError("there are no lossy results to draw")
    across, down = min(len(curves), PANELS_ACROSS), math.ceil(len(curves) / PANELS_ACROSS)
    figure = Figure(figsize=(5 * across, 4 * down), layout="constrained")
    codecs = _codecs_of(curves)
    for number, (name, by_codec) in enumerate(curves.items(), 1):
        panel = figure.add_subplot(down, across, number, title=name, xscale="log")
        for codec, curve in by_codec.items():
            rates, psnrs = zip(*curve, strict=True)
            style = "o-" if codec.startswith("puncta") else "s--"
            panel.plot(rates, psnrs, style, color=f"C{codecs.index(codec)}", label=codec, ms=4)
        panel.set(xlabel="attribute bits per point", ylabel="PSNR in YUV or reflectance, dB")
        panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_formatter(NullFormatter())
        panel.grid(alpha=0.3)
        panel.legend()
    figure.savefig(file, format=format, dpi=110)


def _codecs_of(curves: Curves) -> list[str]:
    return list(dict.fromkeys(codec for by_codec in curves.values() for codec in by_codec))
