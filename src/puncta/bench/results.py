"""One record for every codec's result, and its form as TSV."""

import csv
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from enum import StrEnum
from pathlib import Path
from typing import Any, get_args

from puncta.errors import FormatError
from puncta.metrics import yuv_psnr


class Case(StrEnum):
    """What a codec was given, and had to give back. Only results of one case are comparable."""

    EXACT = "exact"
    """The whole file, in its order."""
    GRID = "grid"
    """Whole-number positions with colour or reflectance alone, in any order."""
    LOSSY = "lossy"
    """The same, with lossy attributes."""
    HYBRID = "hybrid"
    """The same, with lossy geometry too."""


CASE_OF_RIVAL = {
    "xz": Case.EXACT,
    "zstd": Case.EXACT,
    "laz": Case.EXACT,
    "draco": Case.GRID,
    "gpcc-lossless": Case.GRID,
    "gpcc-raht": Case.LOSSY,
    "gpcc-octree": Case.HYBRID,
    "gpcc-trisoup": Case.HYBRID,
}
"""For tables without a `case` column."""


@dataclass(frozen=True)
class Result:
    file: str
    points: int
    case: Case
    codec: str
    setting: str
    bytes: int
    geometry_bytes: int | None = None
    attribute_bytes: int | None = None
    order_bytes: int | None = None
    d1: float | None = None
    d2: float | None = None
    y: float | None = None
    u: float | None = None
    v: float | None = None
    reflectance: float | None = None
    encode_s: float | None = None
    decode_s: float | None = None
    encode_cpu_s: float | None = None
    decode_cpu_s: float | None = None
    encode_process_s: float | None = None
    decode_process_s: float | None = None
    encode_peak_mb: float | None = None
    decode_peak_mb: float | None = None

    @property
    def psnr(self) -> float | None:
        """In YUV, or else of reflectance."""
        return self.reflectance if self.y is None else yuv_psnr(self.y, self.u, self.v)

    @property
    def brightness_psnr(self) -> float | None:
        """In Y, or else of reflectance."""
        return self.reflectance if self.y is None else self.y

    def per_point(self, size: int | None) -> float | None:
        """A size in bytes, as bits per input point."""
        return None if size is None or not self.points else 8 * size / self.points


def to_tsv(results: Iterable[Result]) -> str:
    rows = [tuple(column.name for column in fields(Result)), *map(astuple, results)]
    return "".join("\t".join(map(_cell, row)) + "\n" for row in rows)


def _cell(value: object) -> str:
    return "" if value is None else str(round(value, 4) if isinstance(value, float) else value)


def read_tsv(path: Path) -> list[Result]:
    """The results in a table. Unknown columns are ignored, and so are codecs of no known case."""
    results = []
    with path.open(newline="", errors="replace") as file:
        reader = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        for row in reader:
            try:
                if case := row.get("case") or CASE_OF_RIVAL.get(row["codec"]):
                    results.append(_parsed(row | {"case": case}))
            except (KeyError, TypeError, ValueError) as error:
                raise FormatError(
                    f"{path}: line {reader.line_num} is not a result: it needs the columns "
                    "file, points, codec, setting and bytes, and numbers where numbers go"
                ) from error
    return results


def _parsed(row: dict[str, str]) -> Result:
    values = {}
    for column in fields(Result):
        kind: Any = (get_args(column.type) or [column.type])[0]
        if row.get(column.name) or kind is str:
            values[column.name] = kind(row[column.name])
    return Result(**values)
