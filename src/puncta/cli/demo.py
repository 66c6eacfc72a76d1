"""`puncta demo`."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import puncta
from puncta.cli import terminal
from puncta.cli.options import Threads


def demo(threads: Threads = None) -> None:
    """Run end to end on a generated cloud, and show the sizes."""
    from puncta.cli.demo_cloud import painted_knot
    from puncta.codec import fallback
    from puncta.codec.settings import EFFORTS

    cloud = painted_knot()
    terminal.say(f"A painted knot of {terminal.points(len(cloud))}, as binary PLY:")
    rows: list[tuple[str, ...]] = [
        ("", "bytes", "bits per point", "geometry", "colour", "encode", "decode")
    ]

    def row(label: str, size: int, *details: str) -> tuple[str, ...]:
        return label, f"{size:,}", terminal.bits_per_point(size, len(cloud)), *details

    with TemporaryDirectory(prefix="puncta-") as folder, terminal.progress_bar("demo"):
        source, stream, copy = (Path(folder, name) for name in ("a.ply", "a.pnc", "b.ply"))
        puncta.write(source, cloud)
        original = source.read_bytes()
        rows.append(row("the file", len(original), "", "", "", ""))
        start = time.perf_counter()
        packed = fallback.strong().compress(original)
        rows.append(
            row("zstd -19", len(packed), "", "", f"{time.perf_counter() - start:.2f} s", "")
        )

        for effort in EFFORTS:
            options: dict[str, Any] = {"threads": threads, "force": True}
            for _ in range(2):  # the first round loads or compiles kernels, and is not shown
                encoded = puncta.encode_file(source, stream, effort=effort, **options)
                decoded = puncta.decode_file(stream, copy, **options)
            if copy.read_bytes() != original:
                raise puncta.StreamError("the decoded file differs from the original")
            halves = encoded.info.geometry_bytes, encoded.info.attribute_bytes
            rates = (terminal.bits_per_point(half, len(cloud)) for half in halves)
            times = (f"{summary.seconds:.2f} s" for summary in (encoded, decoded))
            rows.append(row(f"puncta, {effort}", encoded.target_bytes, *rates, *times))

    terminal.say()
    terminal.table(rows)
    terminal.say()
    terminal.say("Each stream decoded to the original file, byte for byte.")
