"""`puncta compare`."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import puncta
from puncta.cli import terminal
from puncta.cli.options import Threads

PSNR_LABELS = {
    "d1": "D1 (point to point)",
    "d2": "D2 (point to plane)",
    "y": "Y",
    "u": "U",
    "v": "V",
    "yuv": "YUV",
    "rgb": "RGB",
    "reflectance": "reflectance",
}


def compare(
    reference: Annotated[Path, Argument(metavar="A", help="The original, in any format.")],
    other: Annotated[Path, Argument(metavar="B", help="The cloud to measure against it.")],
    peak: Annotated[
        float | None,
        Option(metavar="P", help="For D1 and D2.  [default: 2^bits - 1, or A's longest side]"),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    threads: Threads = None,
) -> None:
    """Measure how far two clouds differ, with MPEG's metrics."""
    from puncta import metrics

    clouds = [puncta.read(path, threads=threads) for path in (reference, other)]
    distortion = metrics.compare(clouds[0], clouds[1], peak, threads)
    scores = asdict(distortion) | {"yuv": distortion.yuv}
    measured = {name: score for name, score in scores.items() if score is not None}
    if not {"y", "reflectance"} & set(measured) and any(len(each.fields) > 3 for each in clouds):
        terminal.warn(
            "the clouds have no colour or reflectance in common: comparing positions only"
        )
    if as_json:
        finite = {name: score for name, score in measured.items() if math.isfinite(score)}
        print(json.dumps(dict.fromkeys(scores) | finite | {"measured": list(measured)}, indent=2))
        return
    rows: list[tuple[str, ...]] = [
        (label, "exact" if measured[name] == math.inf else f"{measured[name]:.3f} dB")
        for name, label in PSNR_LABELS.items()
        if name in measured
    ]
    rows += [("Hausdorff distance", f"{distortion.hausdorff:g}"), ("peak", f"{distortion.peak:g}")]
    terminal.table(rows)
