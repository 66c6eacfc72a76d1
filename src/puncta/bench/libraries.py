"""Rivals that are Python libraries, each as functions from a file to a file.

`python -m puncta.bench.libraries FUNCTION SOURCE TARGET` runs one in a process of its own.
Each imports what it needs, so that no other rival's library counts towards its memory.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from puncta.bench.contender import Contender
from puncta.bench.timing import Step
from puncta.errors import FormatError

Conversion = Callable[[Path, Path], None]

XZ_PRESET = 6
ZSTD_LEVEL = 19
DRACO_LEVEL = 10
LAS_NAMES = {"red": "red", "green": "green", "blue": "blue", "reflectance": "intensity"}


def contender(
    codec: str, setting: str, encode: Conversion, decode: Conversion, **traits: Any
) -> Contender:
    return Contender(codec, setting, partial(_step, encode), partial(_step, decode), **traits)


def _step(function: Conversion, source: Path, target: Path) -> Step:
    command: list[str | Path] = [sys.executable, "-m", __name__, function.__name__, source, target]
    return Step(command, partial(function, source, target))


def to_xz(source: Path, target: Path) -> None:
    import lzma

    target.write_bytes(lzma.compress(source.read_bytes(), preset=XZ_PRESET))


def from_xz(source: Path, target: Path) -> None:
    import lzma

    target.write_bytes(lzma.decompress(source.read_bytes()))


def to_zstd(source: Path, target: Path) -> None:
    import zstandard

    target.write_bytes(zstandard.compress(source.read_bytes(), ZSTD_LEVEL))


def from_zstd(source: Path, target: Path) -> None:
    import zstandard

    target.write_bytes(zstandard.decompress(source.read_bytes()))


def las_to_laz(source: Path, target: Path) -> None:
    _write_survey(_read_survey(source), target, compress=True)


def laz_to_las(source: Path, target: Path) -> None:
    _write_survey(_read_survey(source), target, compress=False)


def unpack_survey(source: Path, target: Path) -> int:
    """Write any LAS or LAZ file as LAS, and return how many points it has."""
    try:
        survey = _read_survey(source)
    except Exception as error:  # laspy and lazrs share no error class
        raise FormatError(f"cannot be read as LAS: {error}") from error
    _write_survey(survey, target, compress=False)
    return len(survey.points)


def _read_survey(source: Path) -> Any:
    import laspy

    survey = laspy.read(source)
    for records in (survey.header.vlrs, survey.header.evlrs or []):
        records[:] = [record for record in records if record.user_id != "copc"]  # unwritable
    return survey


def _write_survey(survey: Any, target: Path, compress: bool) -> None:
    with target.open("w+b") as file:  # given a path, laspy would go by its suffix
        survey.write(file, do_compress=compress)


def grid_to_laz(source: Path, target: Path) -> None:
    import laspy

    from puncta.formats import read

    cloud = read(source)
    survey = laspy.create(point_format=2 if "red" in cloud else 0)
    survey.X, survey.Y, survey.Z = cloud.positions.astype("i4").T
    for ours, theirs in LAS_NAMES.items():
        if ours in cloud:
            survey[theirs] = cloud[ours]
    _write_survey(survey, target, compress=True)


def laz_to_grid(source: Path, target: Path) -> None:
    import numpy as np

    from puncta.bench.grid import save_for_rivals
    from puncta.cloud import Cloud

    survey = _read_survey(source)
    present = set(survey.point_format.dimension_names)
    fields = {ours: survey[theirs] for ours, theirs in LAS_NAMES.items() if theirs in present}
    positions = np.stack([survey.X, survey.Y, survey.Z], axis=1)
    save_for_rivals(Cloud(positions.astype("f8"), **fields), target)


def to_draco(source: Path, target: Path) -> None:
    import DracoPy

    from puncta.formats import read
    from puncta.metrics.fields import colour_of

    cloud = read(source)
    positions = cloud.positions
    origin = positions.min(axis=0)
    bits = max(int((positions - origin).max()).bit_length(), 1)
    stream = DracoPy.encode(
        positions,
        colors=colour_of(cloud),
        compression_level=DRACO_LEVEL,
        quantization_bits=bits,
        quantization_range=2**bits - 1,
        quantization_origin=origin.tolist(),
    )
    target.write_bytes(stream)


def from_draco(source: Path, target: Path) -> None:
    import DracoPy

    from puncta.bench.grid import save_for_rivals
    from puncta.cloud import Cloud

    decoded = DracoPy.decode(source.read_bytes())
    channels = () if decoded.colors is None else decoded.colors.T
    colour = dict(zip(("red", "green", "blue"), channels, strict=False))
    save_for_rivals(Cloud(decoded.points, **colour), target)


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]))
