"""`puncta demo`."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from typer import Option

import puncta
from puncta.cli import terminal
from puncta.cli.options import Force, Threads

QUALITY = 40


def demo(
    picture: Annotated[
        Path | None, Option("--output", "-o", metavar="PICTURE", help="Draw the lossy result too.")
    ] = None,
    threads: Threads = None,
    force: Force = False,
) -> None:
    """Run end to end on a generated cloud, and show the sizes."""
    from puncta.cli.demo_cloud import painted_knot
    from puncta.codec import fallback
    from puncta.codec.settings import EFFORTS

    if picture:
        with terminal.needing("view"):
            from puncta.view.showing import Showing, check_picture
        check_picture(picture, force)
    cloud = painted_knot()
    terminal.say(f"A painted knot of {terminal.points(len(cloud))}, as binary PLY:")
    rows: list[tuple[str, ...]] = [
        ("", "bytes", "bits per point", "geometry", "colour", "encode", "decode")
    ]

    def row(label: str, size: int, *details: str) -> tuple[str, ...]:
        return label, f"{size:,}", terminal.bits_per_point(size, len(cloud)), *details

    with TemporaryDirectory(prefix="puncta-") as folder, terminal.progress_bar("demo"):
        source, stream, copy = (Path(folder, name) for name in ("knot.ply", "knot.pnc", "copy.ply"))
        puncta.write(source, cloud)
        original = source.read_bytes()
        rows.append(row("the file", len(original), "", "", "", ""))
        start = time.perf_counter()
        packed = fallback.strong().compress(original)
        rows.append(
            row("zstd -19", len(packed), "", "", f"{time.perf_counter() - start:.2f} s", "")
        )

        runs: dict[str, dict[str, Any]] = {effort: {"effort": effort} for effort in EFFORTS}
        runs |= {f"quality {QUALITY}": {"quality": QUALITY}} if picture else {}
        for label, settings in runs.items():
            options: dict[str, Any] = {"threads": threads, "force": True}
            for _ in range(2):  # the first round loads or compiles kernels, and is not shown
                encoded = puncta.encode_file(source, stream, **settings, **options)
                decoded = puncta.decode_file(stream, copy, **options)
            if label in EFFORTS and copy.read_bytes() != original:
                raise puncta.StreamError("the decoded file differs from the original")
            halves = encoded.info.geometry_bytes, encoded.info.attribute_bytes
            rates = (terminal.bits_per_point(half, len(cloud)) for half in halves)
            times = (f"{summary.seconds:.2f} s" for summary in (encoded, decoded))
            rows.append(row(f"puncta, {label}", encoded.target_bytes, *rates, *times))
        if picture:
            Showing([source, stream], len(cloud) * 2).draw(picture, force)

    terminal.say()
    terminal.table(rows)
    terminal.say()
    terminal.say("Each exact stream decoded to the original file, byte for byte.")
    if picture:
        terminal.say(f"{picture} shows the lossy one beside the original.")
