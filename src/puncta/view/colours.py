"""The colours that points are shown in: their own, a field's, their height or their error."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps

from puncta.cloud import AXES, Cloud
from puncta.metrics.fields import colour_of, colour_peak, normals_of, reflectance_of
from puncta.view.subjects import Sample, Subject

NATURAL, HEIGHT, ERROR = "natural", "height", "error"
GREY = 150
MOST_CLASSES = 20
OUTLIERS = 0.01
SPLAT_NAMES, SPLAT_SCALE = ("f_dc_0", "f_dc_1", "f_dc_2"), 0.2820948


class Scale(NamedTuple):
    name: str
    palette: str
    low: float
    high: float
    classes: tuple[float, ...] = ()
    """The values, if they are a few whole numbers, which then each have a colour."""


class Panel(NamedTuple):
    label: str
    positions: np.ndarray
    colours: np.ndarray
    """n x 3 bytes."""
    scale: Scale | None = None


def choices_for(samples: Sequence[Sample]) -> list[str]:
    names = [name for sample in samples for name in columns_of(sample.cloud)]
    return [*dict.fromkeys([NATURAL, HEIGHT, *[ERROR] * (len(samples) > 1), *names])]


def columns_of(cloud: Cloud) -> dict[str, np.ndarray]:
    """Every number that a point has, with a row's as `name[0]` and so on."""
    bits = cloud.layout.bits if cloud.layout else {}
    columns = {name: cloud[name] for name in (*AXES, *bits) if name in cloud}
    for name in (name for name in cloud.fields if name.lower() not in AXES):
        values = cloud.records[name]
        rows = (
            {f"{name}[{at}]": column for at, column in enumerate(values.T)}
            if values.ndim > 1
            else {}
        )
        columns |= rows or {name: values}
    return columns


def panels_of(subjects: Sequence[Subject], frame: int, choice: str, up: int) -> list[Panel]:
    """One for each subject, on one scale. Errors are distances from the first."""
    samples = [subject.sample(frame) for subject in subjects]
    own = [_own_colour(sample.cloud) if choice in (NATURAL, ERROR) else None for sample in samples]
    values: list[np.ndarray | None]
    if choice == ERROR:
        values = [None, *(subject.errors(frame, subjects[0]) for subject in subjects[1:])]
    elif choice in (NATURAL, HEIGHT):
        found = [reflectance_of(sample.cloud) for sample in samples] if choice == NATURAL else []
        plain = [each[:, 0] for each in found if each is not None and each.any()]
        choice = "reflectance" if len(plain) == len(samples) else HEIGHT
        plain = [sample.positions[:, up] for sample in samples] if choice == HEIGHT else plain
        values = [each if colour is None else None for each, colour in zip(plain, own, strict=True)]
    else:
        values = [columns_of(sample.cloud).get(choice) for sample in samples]
    scale = _scale_for(choice, [each for each in values if each is not None])
    panels = []
    for subject, sample, colours, each in zip(subjects, samples, own, values, strict=True):
        if each is not None:
            colours = _painted(each, scale)
        elif colours is None:
            colours = np.full(sample.positions.shape, GREY, np.uint8)
        shown = scale if each is not None else None
        panels.append(Panel(subject.label(frame), sample.positions, colours, shown))
    return panels


@np.errstate(all="ignore")
def _own_colour(cloud: Cloud) -> np.ndarray | None:
    if (colour := colour_of(cloud)) is not None and colour.any():
        shares = colour / colour_peak(colour)
    elif all(name in cloud for name in SPLAT_NAMES):
        shares = 0.5 + SPLAT_SCALE * np.column_stack([cloud[name] for name in SPLAT_NAMES])
    elif (normals := normals_of(cloud)) is not None:
        shares = 0.5 + normals / 2
    else:
        return None
    return np.rint(255 * np.nan_to_num(shares).clip(0, 1)).astype(np.uint8)


@np.errstate(all="ignore")
def _scale_for(name: str, columns: Sequence[np.ndarray]) -> Scale:
    values = np.concatenate([np.zeros(0), *(column.astype(np.float64) for column in columns)])
    values = values[np.isfinite(values)]
    low, high = np.quantile(values, [OUTLIERS, 1 - OUTLIERS]) if len(values) else (0, 1)
    if name == ERROR:
        return Scale(name, "inferno", 0, high or values.max(initial=0) or 1)
    is_whole = name != HEIGHT and all(column.dtype.kind in "biu" for column in columns)
    classes = tuple(np.unique(values).tolist()) if is_whole else ()
    high = high if high > low else low + 1
    return Scale(name, "viridis", low, high, classes * (len(classes) <= MOST_CLASSES))


def class_colours(scale: Scale) -> np.ndarray:
    order = np.arange(len(scale.classes))  # the palette pairs each hue with a pale one
    return colormaps["tab20"](2 * order % MOST_CLASSES + order // 10, bytes=True)[:, :3]


@np.errstate(all="ignore")
def _painted(values: np.ndarray, scale: Scale) -> np.ndarray:
    if scale.classes:
        return class_colours(scale)[np.searchsorted(scale.classes, values)]
    shares = (values.astype(np.float64) - scale.low) / (scale.high - scale.low)
    colours = colormaps[scale.palette](shares.clip(0, 1), bytes=True)[:, :3]
    colours[~np.isfinite(values)] = GREY
    return colours
