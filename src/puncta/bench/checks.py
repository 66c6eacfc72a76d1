"""Whether a round trip gave back what its case demands. Each check returns any PSNRs it took."""

import filecmp
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from puncta.bench.contender import Contender
from puncta.bench.results import Case
from puncta.cloud import AXES, Cloud
from puncta.errors import PunctaError
from puncta.formats import read
from puncta.metrics import Reference

Scores = dict[str, float | None]

SCORES = ("d1", "d2", "y", "u", "v", "reflectance")


def for_case(case: Case, cloud: Cloud, reference: Reference) -> Callable[[Contender, Path], Scores]:
    """For the cases on a grid."""
    if case == Case.GRID:
        return partial(check_grid, cloud)
    return (
        partial(score_lossy, cloud, reference)
        if case == Case.LOSSY
        else partial(score_hybrid, reference)
    )


def check_whole_file(source: Path, contender: Contender, output: Path) -> Scores:
    """Text and compressed formats need to come back only as the same records."""
    is_same = filecmp.cmp(source, output, shallow=False)
    if not is_same and _record_bytes(source) != _record_bytes(output):
        raise PunctaError("the round trip changed the file")
    return {}


def _record_bytes(path: Path) -> bytes:
    if path.suffix == ".las":
        import laspy

        return laspy.read(path).points.array.tobytes()
    return read(path).records.tobytes()


def check_grid(cloud: Cloud, contender: Contender, output: Path) -> Scores:
    fields = cloud.fields if contender.keeps_attributes else AXES
    decoded = read(output)
    if "refc" in decoded:  # tmc3's name for it
        decoded = Cloud(decoded.positions, reflectance=decoded["refc"])
    _check_same_points(cloud, decoded, fields, contender.keeps_duplicates)
    return {}


def score_lossy(cloud: Cloud, reference: Reference, contender: Contender, output: Path) -> Scores:
    decoded = read(output)
    _check_same_points(cloud, decoded, AXES, contender.keeps_duplicates)
    return _scores(reference, decoded)


def score_hybrid(reference: Reference, contender: Contender, output: Path) -> Scores:
    return _scores(reference, read(output))


def _scores(reference: Reference, decoded: Cloud) -> Scores:
    distortion = reference.compare(decoded)
    return {name: getattr(distortion, name) for name in SCORES}


def _check_same_points(
    cloud: Cloud, decoded: Cloud, fields: tuple[str, ...], with_duplicates: bool
) -> None:
    def sorted_columns(cloud: Cloud) -> np.ndarray:
        columns = np.array([cloud[name] for name in fields], np.float64)
        columns = columns[:, np.lexsort(columns)]
        is_new = np.diff(columns, prepend=np.nan).any(axis=0)
        return columns if with_duplicates else columns[:, is_new]

    has_fields = set(fields) <= set(decoded.fields)
    if not has_fields or not np.array_equal(sorted_columns(cloud), sorted_columns(decoded)):
        raise PunctaError("the round trip changed the points")
