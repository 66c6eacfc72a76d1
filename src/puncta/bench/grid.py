"""A cloud as G-PCC takes it: whole-number positions, with 8-bit colour or else reflectance."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from puncta.cloud import Cloud
from puncta.errors import PunctaError
from puncta.metrics.fields import COLOUR_NAMES, colour_of, colour_peak, reflectance_of

DECIMAL_STEPS = (0.01, 0.001)
ON_GRID_TOLERANCE = 0.01
FALLBACK_BITS = 12
SWEEP_STEP = 0.001
SWEEP_PEAK = 30_000
SWEEP_REACH = 1000
"""In metres: points farther than this from the origin are not a sensor's own view."""
PLY_TYPES = {"f4": "float", "f8": "double", "u1": "uchar", "u2": "uint16"}
"""tmc3 knows the 16-bit type by this spelling alone."""


@dataclass(frozen=True)
class Grid:
    cloud: Cloud
    kind: str
    """`solid` (voxelised already), `sweep` (a LiDAR's, in millimetres) or `sparse`."""

    @property
    def peak(self) -> int | None:
        return SWEEP_PEAK if self.kind == "sweep" else None


def save_for_rivals(cloud: Cloud, path: Path) -> None:
    """The plainest binary PLY, in the one spelling that every rival reads."""
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(cloud)}"]
    lines += [f"property {PLY_TYPES[cloud[name].dtype.str[1:]]} {name}" for name in cloud.fields]
    path.write_bytes("\n".join([*lines, "end_header\n"]).encode() + cloud.records.tobytes())


def on_grid(cloud: Cloud) -> Grid:
    cloud = Cloud.from_records(cloud.records[np.isfinite(cloud.positions).all(axis=1)])
    if not len(cloud):
        raise PunctaError("there is no point with a finite position")
    positions, attributes = cloud.positions.astype(np.float64), _attributes(cloud)
    if (positions == np.rint(positions)).all():
        kind = "solid"
    elif "reflectance" in attributes and np.abs(positions).max() < SWEEP_REACH:
        kind, positions = "sweep", positions / SWEEP_STEP
    else:
        kind, positions = "sparse", _in_steps(positions - positions.min(axis=0))
    exact_type = np.float32 if np.abs(positions).max() < 2**24 else np.float64
    # Adding zero turns the -0.0 of rounding into the 0.0 that integer codecs give back.
    return Grid(Cloud((np.rint(positions) + 0.0).astype(exact_type), **attributes), kind)


def _in_steps(positions: np.ndarray) -> np.ndarray:
    """In units of the decimal grid that the positions sit on, or else of a 12-bit one."""
    for step in DECIMAL_STEPS:
        steps = positions / step
        if np.abs(steps - np.rint(steps)).max() < ON_GRID_TOLERANCE:
            return steps
    return positions * (2**FALLBACK_BITS - 1) / positions.max()


def _attributes(cloud: Cloud) -> dict[str, np.ndarray]:
    if (colour := colour_of(cloud)) is not None:
        channels = _rounded(colour * (255 / colour_peak(colour)), np.uint8).T
        return dict(zip(COLOUR_NAMES[0], channels, strict=True))
    if (reflectance := reflectance_of(cloud)) is not None:
        is_fraction = reflectance.dtype.kind == "f" and not (reflectance > 1).any()
        return {"reflectance": _rounded(reflectance[:, 0] * (100 if is_fraction else 1), np.uint16)}
    return {}


def _rounded(values: np.ndarray, dtype: type[np.unsignedinteger]) -> np.ndarray:
    whole = np.rint(np.nan_to_num(values.astype(np.float64)))
    return whole.clip(0, np.iinfo(dtype).max).astype(dtype)
