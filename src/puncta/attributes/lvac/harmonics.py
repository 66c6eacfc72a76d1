"""The colour that a Gaussian splat's spherical harmonics give along a line of sight."""

import numpy as np

from puncta.errors import SettingsError


def basis_along(directions: np.ndarray) -> list[np.ndarray]:
    """The real harmonics of degrees 0 to 3, in the order and with the signs of splat files."""
    x, y, z = directions.T
    if not (lengths := np.sqrt(x * x + y * y + z * z)).all() or not np.isfinite(lengths).all():
        raise SettingsError("a view must be finite and have a length")
    x, y, z = x / lengths, y / lengths, z / lengths
    xx, yy, zz = x * x, y * y, z * z
    terms = [
        (1 / 4, np.ones_like(x)),
        *((3 / 4, axis) for axis in (-y, z, -x)),
        (15 / 4, x * y),
        (15 / 4, -y * z),
        (5 / 16, 3 * zz - 1),
        (15 / 4, -x * z),
        (15 / 16, xx - yy),
        (35 / 32, -y * (3 * xx - yy)),
        (105 / 4, x * y * z),
        (21 / 32, -y * (5 * zz - 1)),
        (7 / 16, z * (5 * zz - 3)),
        (21 / 32, -x * (5 * zz - 1)),
        (105 / 16, z * (xx - yy)),
        (35 / 32, -x * (xx - 3 * yy)),
    ]
    return [np.sqrt(square / np.pi) * polynomial for square, polynomial in terms]


def seen_colours(records: np.ndarray, directions: np.ndarray) -> dict[str, np.ndarray]:
    """8-bit red, green and blue, for rows of directions from the eye."""
    names = records.dtype.names or ()
    if not {"f_dc_0", "f_dc_1", "f_dc_2"} <= set(names):
        raise SettingsError("a view needs the harmonics of Gaussian splats")
    basis, rest = basis_along(directions), sum(name.startswith("f_rest_") for name in names) // 3
    colours = {}
    for channel, colour in enumerate(("red", "green", "blue")):
        own = f"f_dc_{channel}", *(f"f_rest_{channel * rest + term}" for term in range(rest))
        light = sum(records[name] * factor for name, factor in zip(own, basis, strict=False))
        colours[colour] = np.rint(255 * np.clip(light + 0.5, 0, 1)).astype(np.uint8)
    return colours
