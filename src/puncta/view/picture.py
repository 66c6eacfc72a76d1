"""Draws panels side by side into a picture, with neither a browser nor a GPU."""

from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy.ndimage import minimum_filter

from puncta.view.camera import Camera, bulk_of, spacing_of
from puncta.view.colours import Panel, class_colours

SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")
WIDTH, HEIGHT, NARROWEST, DPI = 1800, 1000, 330, 100
MARGIN = 1.1
WIDEST_POINT = 24
RELIEF = 60  # how much a step in depth darkens what lies behind it, for the cloud's whole size


def draw(panels: Sequence[Panel], camera: Camera, file: BinaryIO, suffix: str) -> None:
    seen = [(panel.positions - camera.centre) @ camera.axes.T for panel in panels]
    low, high = bulk_of(seen[0][:, :2])
    across, down = np.maximum(high - low, camera.size / 50) * MARGIN
    zoom = min(max(WIDTH / len(panels), NARROWEST) / across, HEIGHT / down)
    shape = max(round(down * zoom), 1), max(round(across * zoom), NARROWEST)
    size = (
        len(panels) * shape[1] / DPI + 0.3,
        shape[0] / DPI + 0.6 + 0.7 * any(p.scale for p in panels),
    )
    figure = Figure(size, DPI, layout="constrained")
    for plot, panel, places in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels, seen, strict=True
    ):
        width = int(np.clip(np.ceil(spacing_of(panel.positions) * zoom * 1.2), 1, WIDEST_POINT))
        pixels = (places[:, :2] - (low + high) / 2) * [zoom, -zoom] + np.array(shape[::-1]) / 2
        plot.imshow(rendered(pixels, -places[:, 2] / camera.size, panel.colours, shape, width))
        plot.set_title(panel.label.replace(": ", "\n", 1), fontsize=11, parse_math=False)
        plot.set_axis_off()
        if (scale := panel.scale) and scale.classes:
            pairs = zip(scale.classes, class_colours(scale) / 255, strict=True)
            keys = [Patch(color=colour, label=f"{value:.0f}") for value, colour in pairs]
            place: dict[str, Any] = {
                "loc": "upper center",
                "bbox_to_anchor": (0.5, 0),
                "ncols": shape[1] // 90,
            }
            legend = plot.legend(handles=keys, title=scale.name, frameon=False, **place)
            legend.get_title().set_parse_math(False)
        elif scale:
            bar = plot.inset_axes((0.15, -22 / shape[0], 0.7, 10 / shape[0]))
            colours = ScalarMappable(Normalize(scale.low, scale.high), scale.palette)
            figure.colorbar(colours, bar, orientation="horizontal").set_label(
                scale.name, parse_math=False
            )
    figure.savefig(file, format=suffix[1:])


def rendered(
    pixels: np.ndarray, depths: np.ndarray, colours: np.ndarray, shape: tuple[int, int], width: int
) -> np.ndarray:
    """Squares `width` pixels wide, the nearest in front, with edges in depth shaded."""
    rows = np.flatnonzero(((pixels >= 0) & (pixels < shape[::-1])).all(axis=1))
    rows = rows[np.argsort(depths[rows], kind="stable")]
    x, y = pixels[rows].astype(np.int64).T
    ranks = np.full(shape, len(rows))
    np.minimum.at(ranks, (y, x), np.arange(len(rows)))
    ranks = minimum_filter(ranks, width)
    depth = np.append(depths[rows], depths[rows].max(initial=0))[ranks]
    padded = np.pad(depth, width, "edge")
    around = [
        padded[y : y + shape[0], x : x + shape[1]]
        for y, x in width * np.array([(0, 1), (2, 1), (1, 0), (1, 2)])
    ]
    steps = np.mean([(depth - other).clip(0, 0.02) for other in around], axis=0)
    shade = np.where(ranks < len(rows), np.exp(-RELIEF * steps), 1)
    return (np.vstack([colours[rows], [255] * 3])[ranks] * shade[..., None]).astype(np.uint8)
