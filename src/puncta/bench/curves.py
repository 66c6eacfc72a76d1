"""Lossy results as rate-distortion curves: their BD-rates, and their picture."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from puncta.bench.results import Case, Result
from puncta.errors import SettingsError
from puncta.metrics import bd_rate

Curves = dict[str, dict[str, list[tuple[float, float]]]]
"""By file and then by codec: bits per point with PSNR, in rising order."""

ANCHORS = ("gpcc-raht", "gpcc-trisoup", "gpcc-octree")
ALONE = "-alone"
"""Ends the name of a codec that was made to code each frame of a sequence by itself."""
PANELS_ACROSS = 3
PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


class Measure(NamedTuple):
    """Which bytes are weighed against which PSNR, as the names of a result's attributes."""

    case: Case
    size: str
    psnr: str
    size_label: str
    psnr_label: str


ATTRIBUTES = Measure(Case.LOSSY, "attribute_bytes", "psnr", "attribute", "YUV or reflectance")
MEASURES = (
    ATTRIBUTES,
    Measure(Case.HYBRID, "geometry_bytes", "d1", "geometry", "D1"),
    Measure(Case.HYBRID, "geometry_bytes", "d2", "geometry", "D2"),
    Measure(Case.HYBRID, "bytes", "brightness_psnr", "whole file", "Y or reflectance"),
    Measure(Case.HYBRID, "bytes", "d1", "whole file", "D1"),
)


def curves_of(results: Iterable[Result], measure: Measure = ATTRIBUTES) -> Curves:
    curves: Curves = defaultdict(lambda: defaultdict(list))
    for result in results:
        rate, psnr = result.per_point(getattr(result, measure.size)), getattr(result, measure.psnr)
        if result.case == measure.case and rate and psnr and math.isfinite(psnr):
            curves[result.file][result.codec].append((rate, psnr))
            curves[result.file][result.codec].sort()
    return {file: dict(by_codec) for file, by_codec in curves.items()}


def anchors_of(curves: Curves) -> list[str]:
    """G-PCC's coders and ours without prediction, or without those the first codec measured."""
    codecs = _codecs_of(curves)
    alone = [codec for codec in codecs if codec.startswith("puncta") and codec.endswith(ALONE)]
    return [codec for codec in codecs if codec in ANCHORS] + alone or codecs[:1]


def bd_rates(curves: Curves, anchor: str) -> dict[str, dict[str, float]]:
    """By codec and then by file, wherever the codec's curve and the anchor's overlap."""
    rates: dict[str, dict[str, float]] = defaultdict(dict)
    for file, by_codec in curves.items():
        for codec, curve in by_codec.items():
            if codec not in (anchor, *anchors_of(curves)):
                with suppress(SettingsError):
                    rates[codec][file] = bd_rate(by_codec.get(anchor, ()), curve)
    return dict(rates)


def check_drawable(path: Path) -> None:
    """Refuse before the measuring what could not be drawn after it."""
    if not find_spec("matplotlib"):
        raise SettingsError("drawing needs Matplotlib: pip install '.[bench]' in puncta's folder")
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        raise SettingsError(f"{path}: a plot must end in one of {', '.join(PICTURE_SUFFIXES)}")


def draw(results: Sequence[Result], file: BinaryIO, format: str) -> None:
    """One panel for each measure of each file. A codec has the same colour in all of them."""
    from matplotlib.figure import Figure

    panels = [(m, *each) for m in MEASURES for each in curves_of(results, m).items()]
    if not panels:
        raise SettingsError("there are no lossy results to draw")
    across, down = min(len(panels), PANELS_ACROSS), math.ceil(len(panels) / PANELS_ACROSS)
    figure = Figure(figsize=(5 * across, 4 * down), layout="constrained")
    codecs = list(dict.fromkeys(codec for *_, by_codec in panels for codec in by_codec))
    for number, (measure, name, by_codec) in enumerate(panels, 1):
        panel = figure.add_subplot(down, across, number, title=name, xscale="log")
        for codec, curve in by_codec.items():
            rates, psnrs = zip(*curve, strict=True)
            style = "o-" if codec.startswith("puncta") else "s--"
            panel.plot(rates, psnrs, style, color=f"C{codecs.index(codec)}", label=codec, ms=4)
        panel.set_xlabel(f"{measure.size_label} bits per point")
        panel.set_ylabel(f"PSNR in {measure.psnr_label}, dB")
        mark_rates(panel)
        panel.legend()
    figure.savefig(file, format=format, dpi=110)


def mark_rates(panel: Any) -> None:
    """Plain numbers and a grid along a logarithmic axis."""
    from matplotlib.ticker import LogLocator, NullFormatter

    panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    panel.xaxis.set_major_formatter("{x:g}")
    panel.xaxis.set_minor_formatter(NullFormatter())
    panel.grid(alpha=0.3)


def _codecs_of(curves: Curves) -> list[str]:
    return list(dict.fromkeys(codec for by_codec in curves.values() for codec in by_codec))
