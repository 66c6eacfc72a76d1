"""The scale of geometry qualities."""

import math

import numpy as np

from puncta.attributes.options import FINEST_QUALITY

FINEST = FINEST_QUALITY  # only a rate can ask for more than 100, and this much is exact

ERROR_AT_QUALITY = {
    True: {
        0: 9.0,
        10: 5.5,
        30: 1.7,
        45: 0.95,
        60: 0.61,
        80: 0.41,
        90: 0.245,
        100: 0.13,
        FINEST: 0.01,
    },
    False: {0: 12.0, 10: 7.5, 90: 0.085, 100: 0.035, FINEST: 0.001},
}
"""In spacings, for solid clouds and others. Voxels are close to exact at a tenth of their side.

The solid errors are those at which a body's file is smallest for its Y, at that attribute quality.
"""

BITS_AT_ONE_SPACING = {True: 0.008, False: 1.0}
GROWTH = {True: 2.0, False: 1.2}  # the power of the error by which sizes fall


def error_at(quality: float, is_solid: bool) -> float:
    errors = ERROR_AT_QUALITY[is_solid]
    return math.exp(np.interp(quality, [*errors], np.log([*errors.values()])))


def usual_bits(quality: float, is_solid: bool) -> float:
    """Of a point's position: a first guess for rate control, which then corrects it."""
    bits = BITS_AT_ONE_SPACING[is_solid] / error_at(quality, is_solid) ** GROWTH[is_solid]
    return 3 * math.log2(1 + bits / 2)
