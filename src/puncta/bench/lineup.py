"""Which codecs enter each case, and at which settings."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import puncta
from puncta.bench import gpcc, libraries
from puncta.bench.contender import Contender
from puncta.bench.grid import Grid
from puncta.bench.plan import Plan
from puncta.bench.results import Case
from puncta.bench.timing import Step

PARTS = ("geometry_bytes", "attribute_bytes", "order_bytes")


def for_whole_file(plan: Plan, is_las: bool) -> Iterator[Contender]:
    if plan.runs("xz"):
        yield libraries.contender(
            "xz", str(libraries.XZ_PRESET), libraries.to_xz, libraries.from_xz
        )
    if plan.runs("zstd"):
        level = str(libraries.ZSTD_LEVEL)
        yield libraries.contender("zstd", level, libraries.to_zstd, libraries.from_zstd)
    if plan.runs("laz") and is_las:
        yield libraries.contender("laz", "lazrs", libraries.las_to_laz, libraries.laz_to_las)
    if plan.runs("puncta"):
        for effort in plan.efforts:
            yield _puncta(f"puncta-{effort}", "", plan.threads, effort=effort)


def for_case(case: Case, plan: Plan, grid: Grid) -> Iterator[Contender]:
    """For the cases on a grid."""
    return {Case.GRID: for_grid, Case.LOSSY: for_lossy_grid, Case.HYBRID: for_hybrid}[case](
        plan, grid
    )


def for_grid(plan: Plan, grid: Grid) -> Iterator[Contender]:
    if plan.runs("gpcc"):
        yield from gpcc.exact_contenders(grid)
    if plan.runs("draco"):
        keeps_attributes = "reflectance" not in grid.cloud
        yield libraries.contender(
            "draco",
            f"level {libraries.DRACO_LEVEL}" + ("" if keeps_attributes else ", geometry only"),
            libraries.to_draco,
            libraries.from_draco,
            keeps_attributes=keeps_attributes,
            keeps_duplicates=False,
        )
    if plan.runs("laz"):
        yield libraries.contender("laz", "lazrs", libraries.grid_to_laz, libraries.laz_to_grid)
    if plan.runs("puncta"):
        for effort in plan.efforts:
            yield _puncta(f"puncta-{effort}", "reorder", plan.threads, effort=effort, reorder=True)


def for_lossy_grid(plan: Plan, grid: Grid) -> Iterator[Contender]:
    if "red" not in grid.cloud and "reflectance" not in grid.cloud:
        return
    if plan.runs("gpcc"):
        yield from gpcc.lossy_contenders(grid)
    for coder in plan.attribute_codecs if plan.runs("puncta") else ():
        has_efforts = coder != "raht-rlgr"
        for effort in plan.efforts if has_efforts else plan.efforts[:1]:
            name = f"puncta-{coder}-{effort}" if has_efforts else f"puncta-{coder}"
            for quality in plan.qualities:
                options = {"effort": effort, "attribute_codec": coder, "attribute_quality": quality}
                yield _puncta(name, f"quality {quality:g}", plan.threads, **options)


def for_hybrid(plan: Plan, grid: Grid) -> Iterator[Contender]:
    if plan.runs("gpcc"):
        yield from gpcc.hybrid_contenders(grid)
    for coder in plan.geometry_codecs if plan.runs("puncta") else ():
        for effort in plan.efforts:
            name = f"puncta-{effort}" if coder == "auto" else f"puncta-{coder}-{effort}"
            for quality in plan.qualities:
                options = {"effort": effort, "geometry_codec": coder, "quality": quality}
                yield _puncta(name, f"quality {quality:g}", plan.threads, **options)


def _puncta(codec: str, setting: str, threads: int, **options: Any) -> Contender:
    encode = partial(_step, "encode", options | {"threads": threads})
    decode = partial(_step, "decode", {"threads": threads})
    return Contender(
        codec, setting, encode, decode, _part_sizes, compiles=True, takes_sequences=True
    )


def _step(verb: str, options: dict[str, Any], source: Path, target: Path, **more: Any) -> Step:
    """The API's keywords mirror the command's options, so one set gives both forms."""
    options = options | more
    flags = [
        "--" + name.replace("_", "-") + ("" if value is True else f"={value}")
        for name, value in options.items()
    ]
    call = partial(getattr(puncta, f"{verb}_file"), source, target, **options)
    return Step([sys.executable, "-m", "puncta", verb, source, "-o", target, *flags], call)


def _part_sizes(stream: Path) -> dict[str, int]:
    summary = puncta.info(stream)
    return {part: getattr(summary, part) for part in PARTS}
