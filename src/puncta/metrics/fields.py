"""Finds colour, reflectance and normals among a cloud's fields, under their usual names."""

import numpy as np

from puncta.attributes.groups import (
    COLOUR_NAMES,
    NORMAL_NAMES,
    PACKED_COLOUR_NAMES,
    REFLECTANCE_NAMES,
    WHOLE_COLOUR_NAMES,
    WHOLE_NORMAL_NAMES,
)
from puncta.cloud import Cloud
from puncta.formats.content import channels_of


def colour_of(cloud: Cloud) -> np.ndarray | None:
    """Red, green and blue, n x 3, in the type that they are stored in."""
    colour = _triple(cloud, COLOUR_NAMES, WHOLE_COLOUR_NAMES)
    packed = _scalar(cloud, PACKED_COLOUR_NAMES)
    if colour is None and packed is not None and packed.itemsize == 4:
        return np.stack(channels_of(packed)[:3], axis=1)
    return colour


def normals_of(cloud: Cloud) -> np.ndarray | None:
    normals = _triple(cloud, NORMAL_NAMES, WHOLE_NORMAL_NAMES)
    if normals is None or normals.dtype.kind != "f":
        return None
    return normals if np.nan_to_num(normals).any() else None  # splat files fill theirs with zeros


def reflectance_of(cloud: Cloud) -> np.ndarray | None:
    """One column, n x 1."""
    reflectance = _scalar(cloud, REFLECTANCE_NAMES)
    return None if reflectance is None else reflectance[:, None]


def colour_peak(colour: np.ndarray) -> int:
    """White's value. Types cannot tell: floats run to 1 or 255, and LAS may hold 8 bits in 16."""
    values = colour[np.isfinite(colour)]
    largest = values.max(initial=0)
    if colour.dtype.kind == "f":
        # Lighting may take a few floats far above white.
        largest = np.quantile(values, 0.995, method="lower") if len(values) else 0
        if largest < 2:
            return 1
    return 255 if largest < 256 else 65535


def _scalar(cloud: Cloud, names: tuple[str, ...]) -> np.ndarray | None:
    fields = {name.lower(): cloud[name] for name in cloud.fields if cloud[name].ndim == 1}
    return next((fields[name] for name in names if name in fields), None)


def _triple(
    cloud: Cloud, spellings: tuple[tuple[str, ...], ...], whole_names: tuple[str, ...]
) -> np.ndarray | None:
    for names in spellings:
        columns = [column for name in names if (column := _scalar(cloud, (name,))) is not None]
        if len(columns) == 3:
            return np.stack(columns, axis=1)
    for name in cloud.fields:
        if name.lower() in whole_names and cloud[name].shape[1:] in ((3,), (4,)):
            return cloud[name][:, :3]
    return None
