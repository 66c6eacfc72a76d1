"""`puncta info`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import puncta
from puncta.cli import terminal
from puncta.cli.pipes import piping

LABEL_WIDTH = 40


def info(
    source: Annotated[Path, Argument(metavar="FILE", help="A .pnc file, or -.")],
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show what a stream holds and where its bytes go."""
    with piping() as pipes:
        found = puncta.info(pipes.stream(source))
    if as_json:
        print(json.dumps(asdict(found), indent=2))
        return
    is_moved = found.position_error is not None
    facts = {
        "frames": f"{found.frames:,}, {found.key_frames:,} of them key" * (found.frames != 1),
        "points": f"{found.points:,}" + f", from {found.source_points:,}" * is_moved,
        "fields": ", ".join(f"{name} {kind}" for name, kind in found.fields.items()),
        "box": found.box and f"{_numbers(found.box[:3])} to {_numbers(found.box[3:])}",
        "units": terminal.units(found.units),
        "source": found.format,
        "effort": found.effort,
        "order": "given up" if found.reordered else "kept",
        "precision": _numbers(found.precision) if found.precision else "exact",
        "attributes": "lossy" if found.lossy_attributes else "moved" if is_moved else "exact",
    }
    if is_moved:
        facts["precision"] = terminal.position_error(found)
    for label, fact in facts.items():
        if fact:
            terminal.say(f"{label:10} {fact}")
    terminal.say()
    _show_sizes(found)


def _numbers(values: tuple[float, ...]) -> str:
    return ", ".join(f"{value:.10g}" for value in values)


def _shortened(label: str) -> str:
    return label if len(label) <= LABEL_WIDTH else f"{label[: LABEL_WIDTH - 3]}..."


def _show_sizes(found: "puncta.Info") -> None:
    parts = [
        (f"geometry ({found.geometry_codec})", found.geometry_bytes),
        (f"attributes ({found.attribute_codec})", found.attribute_bytes),
        ("order", found.order_bytes),
        ("faces and other data", found.tail_bytes),
        ("header, index, checksums", found.overhead_bytes - found.tail_bytes),
        ("total", found.bytes),
    ]

    def rows(sizes: list[tuple[str, int]]) -> list[tuple[str, ...]]:
        return [
            (_shortened(label), f"{size:,}", terminal.bits_per_point(size, found.source_points))
            for label, size in sizes
            if size
        ]

    table = [("part", "bytes", "bits per point"), *rows(parts)]
    if len(found.field_bytes) > 1:
        table += [("", "", ""), ("fields", "", ""), *rows([*found.field_bytes.items()])]
    terminal.table(table)
