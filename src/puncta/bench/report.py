"""Results as tables for a terminal."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

from puncta.bench.curves import MEASURES, anchors_of, bd_rates, curves_of
from puncta.bench.results import Case, Result

Table = tuple[str, list[tuple[str, ...]]]
"""A title, and rows of cells with the headings first."""
Figures = Callable[[Result], tuple[float | None, ...]]

COLUMNS: dict[str, tuple[Figures, str]] = {
    "bytes": (lambda result: (result.bytes,), ",.0f"),
    "bpp": (lambda result: (result.per_point(result.bytes),), ".3f"),
    "geometry": (lambda result: (result.per_point(result.geometry_bytes),), ".3f"),
    "attributes": (lambda result: (result.per_point(result.attribute_bytes),), ".3f"),
    "order": (lambda result: (result.per_point(result.order_bytes),), ".3f"),
    "D1": (lambda result: (result.d1 if result.case == Case.HYBRID else None,), ".2f"),
    "D2": (lambda result: (result.d2 if result.case == Case.HYBRID else None,), ".2f"),
    "Y": (lambda result: (result.y if result.case == Case.HYBRID else None,), ".2f"),
    "PSNR": (lambda result: (result.psnr,), ".2f"),
    "wall s": (lambda result: (result.encode_s, result.decode_s), ".2f"),
    "CPU s": (lambda result: (result.encode_cpu_s, result.decode_cpu_s), ".2f"),
    "process s": (lambda result: (result.encode_process_s, result.decode_process_s), ".2f"),
    "peak MB": (lambda result: (result.encode_peak_mb, result.decode_peak_mb), ".0f"),
}
LEGEND = "Geometry, attributes and order are in bits per point. Pairs are encode / decode."


def tables(results: Sequence[Result]) -> Iterator[Table]:
    """For each case, a table for each file and one of means. Then the BD-rates."""
    for case in Case:
        by_file = defaultdict(list)
        for result in results:
            if result.case == case:
                by_file[result.file].append(result)
        for file, rows in by_file.items():
            yield _table(f"{file}, {case}: {rows[0].points:,} points", [[row] for row in rows])
        if len(by_file) > 1 and (groups := _on_every_file(list(by_file.values()))):
            yield _table(f"Mean of {len(by_file)} files, {case}", groups)
    for measure in MEASURES:
        curves = curves_of(results, measure)
        for anchor in anchors_of(curves):
            if rates := bd_rates(curves, anchor):
                what = f"{measure.size_label} bytes against {anchor}, in {measure.psnr_label}"
                yield (
                    f"BD-rate of {what}",
                    _bd_rows(rates, [f for f in curves if anchor in curves[f]]),
                )


def _on_every_file(files: list[list[Result]]) -> list[list[Result]]:
    """Means over different files could not be compared, so a codec that missed one has none."""
    groups = defaultdict(list)
    for rows in files:
        for row in rows:
            groups[row.codec, row.setting].append(row)
    return [group for group in groups.values() if len(group) == len(files)]


def _table(title: str, groups: list[list[Result]]) -> Table:
    columns = [["codec", *(f"{group[0].codec} {group[0].setting}" for group in groups)]]
    for name, column in COLUMNS.items():
        if any(cells := [_cell(group, *column) for group in groups]):
            columns.append([name, *cells])
    return title, list(zip(*columns, strict=True))


def _cell(group: list[Result], figures: Figures, style: str) -> str:
    columns = list(zip(*map(figures, group), strict=True))
    if any(None in column for column in columns):
        return ""
    return " / ".join(format(fmean(column), style) for column in columns)


def _bd_rows(rates: dict[str, dict[str, float]], files: list[str]) -> list[tuple[str, ...]]:
    rows = [("file", *rates)]
    for name, group in ({file: [file] for file in files} | {"mean": files}).items():
        cells = [
            f"{fmean(map(by_file.__getitem__, group)):+.1f}%" if set(group) <= set(by_file) else ""
            for by_file in rates.values()
        ]
        rows.append((name, *cells))
    return rows
