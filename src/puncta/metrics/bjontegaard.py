"""The mean difference in rate between two rate-distortion curves."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from puncta.errors import SettingsError

Curve = Iterable[tuple[float, float]]
"""Pairs of a rate, in any unit, and a PSNR."""


def bd_rate(anchor: Curve, tested: Curve) -> float:
    """How many percent more bits `tested` needs, over the PSNRs that both curves reach."""
    curves = _log_rate_by_psnr(anchor), _log_rate_by_psnr(tested)
    least, most = max(curve.x[0] for curve in curves), min(curve.x[-1] for curve in curves)
    if least >= most:
        raise SettingsError("the two curves have no range of PSNR in common")
    difference = curves[1].integrate(least, most) - curves[0].integrate(least, most)
    return 100 * math.expm1(difference / (most - least))


def _log_rate_by_psnr(curve: Curve) -> Any:
    from scipy.interpolate import PchipInterpolator  # slow to import, and only curves need it

    # Of equal PSNRs the least rate comes last, and stays.
    usable = {
        psnr: rate for rate, psnr in sorted(curve, reverse=True) if rate > 0 and math.isfinite(psnr)
    }
    if len(usable) < 2:
        raise SettingsError("a BD-rate needs two lossy points of different PSNR on each curve")
    psnrs = sorted(usable)
    return PchipInterpolator(psnrs, np.log([usable[psnr] for psnr in psnrs]))
