"""From LAS records to plain fields in real units, and from any fields to a new LAS record."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from puncta.cloud import AXES, Frame, Layout, position_fields
from puncta.errors import FormatError
from puncta.formats import colour, grids
from puncta.formats.columns import Lose, stored_type, unique_names
from puncta.formats.content import CRS_COMMENT, Content, Fields, check_padding, holds
from puncta.formats.las import copc, crs
from puncta.formats.las.header import LASZIP, STANDARD_TIME, WKT_ENCODING, Head
from puncta.formats.las.notes import Notes
from puncta.formats.las.reading import described_in
from puncta.formats.las.records import (
    EXTRA,
    EXTRA_BYTES,
    FIRST_MODERN,
    LEGACY_BITS,
    MODERN_BITS,
    POINT_FORMATS,
    bits_of,
    description_of,
    extras_of,
    record_type,
)
from puncta.formats.las.tail import Tail
from puncta.formats.source import scratch

OF_THE_FILE_ALONE = (crs.PROJECTION, b"liblas", LASZIP[0], b"LAStools", copc.USER)
"""Users whose records say how the file is laid out, or where on earth."""
LONGEST_NAME, LONGEST_VLR = 32, 0xFFFF
WEEK_SECONDS = 7 * 24 * 3600
WAVE_PLACE = "wavepacket_offset"
OTHER_NAMES = {"scalarintensity": "intensity", "infrared": "nir", "time": "gps_time"}


def plain_fields(layout: Layout, content: Content) -> Content:
    content = content.in_real_units(layout.frame)
    for holder in dict.fromkeys(bits.field for bits in layout.bits.values()):
        if holder in content.names:
            content = content.converted([holder], partial(_unpacked, layout, holder))
    for extra in extras_of(Head.parse(layout.head)):
        if extra.scaling and extra.name in content.names:
            content = content.converted([extra.name], partial(_scaled, extra.name, *extra.scaling))
    return content


def _unpacked(layout: Layout, holder: str, run: np.ndarray) -> Fields:
    return {name: bits.of(run) for name, bits in layout.bits.items() if bits.field == holder}


@np.errstate(all="ignore")
def _scaled(name: str, scale: tuple, offset: tuple, run: np.ndarray) -> Fields:
    return {name: run[name] * np.array(scale) + np.array(offset)}


def _short_wave_places(run: np.ndarray) -> Fields:
    return {WAVE_PLACE: run[WAVE_PLACE].astype("<u4")}


def export(layout: Layout, content: Content, lose: Lose) -> Content:
    head, content = Head.parse(layout.head), plain_fields(layout, content).held()
    with scratch() as spool:
        tail = Tail(content.tail, spool, head, Notes.parse(layout.notes).tail_start)
        records = described_in(head, tail.file, tail.evlrs_start)
        if head.has_waves:
            lose("the waveforms")
        check_padding(tail.strays(), lose)
    for user, number in records:
        if user not in OF_THE_FILE_ALONE and (user, number) != EXTRA_BYTES:
            lose(f"the LAS record {number} of {user.decode(errors='replace')!r}")
    if not (system := crs.name_of(records)) and crs.has_keys(records):
        lose("the coordinate system")
    content = colour.narrowed(replace(content, tail=()))
    if WAVE_PLACE in content.names and content.extent(WAVE_PLACE)[1] < 2**32:  # PLY has no uint64
        content = content.converted([WAVE_PLACE], _short_wave_places)
    return content.detached([CRS_COMMENT + system] * bool(system), lose)


def under_new_head(content: Content, lose: Lose, old: Layout | None) -> tuple[Layout, Content]:
    """The smallest point format that takes the most fields. The others become extra bytes."""
    positions = position_fields(content.dtype)
    if positions is None:
        raise FormatError("a LAS file needs the fields x, y and z")
    content = colour.widened(content.with_colour_unpacked().flattened().held(), lose)
    content = grids.with_finite_positions(content, lose)
    frame = grids.frame_for(content, lose)
    others = [name for name in content.names if name not in positions]
    wkt = content.system if b"[" in content.system and len(content.system) < LONGEST_VLR else b""
    point_format, places = _best_format(content, others, needs_modern=bool(wkt))
    extras = _extra_names([name for name in others if name not in places], point_format, lose)

    uses_wkt = bool(wkt) or point_format >= FIRST_MODERN
    head = Head.blank(4 if extras or old or uses_wkt else 2)
    head.public["encoding"] = WKT_ENCODING * uses_wkt | STANDARD_TIME * _outlasts_week(
        content, places
    )
    notes = Notes()
    if old:
        before, notes = Head.parse(old.head), Notes.parse(old.notes)._replace(nodes=())
        head.public, head.vlrs = before.public, before.vlrs
        head.public["version"], head.public["size"] = (1, 4), head.public.itemsize
        head.remove([EXTRA_BYTES, LASZIP])
        copc.without_index(head)
    types = [stored_type(content.dtype[name]) for name in extras]
    if len(extras) * EXTRA.size > LONGEST_VLR:
        raise FormatError(f"a LAS file can name at most {LONGEST_VLR // EXTRA.size} extra fields")
    if extras:
        names = (name.encode(errors="replace") for name in extras.values())
        head.put(EXTRA_BYTES, b"".join(map(description_of, names, types)), b"Extra bytes")
    if wkt:
        head.put(crs.WKT, wkt + b"\0", b"OGC WKT")
    elif content.system:
        may_be_degrees = max(map(abs, content.extent(*positions[:2]))) <= crs.FULL_TURN
        if not uses_wkt and (keys := crs.keys_for(content.system, may_be_degrees)):
            head.put(crs.GEO_KEYS, keys, b"GeoTIFF keys")
        else:
            lose("the coordinate system, which is not given as WKT")
    standard = np.dtype(POINT_FORMATS[point_format])
    head.public["point_format"] = point_format
    head.public["record_size"] = standard.itemsize + sum(kind.itemsize for kind in types)
    head.public["scale"], head.public["offset"] = frame.scale, frame.offset
    dtype = record_type(head)
    places |= zip(extras, (dtype.names or ())[len(standard.descr) :], strict=True)
    fill = _filler(dtype, point_format, frame, positions, places)
    layout = Layout("", head.pack(), notes.pack(), frame)
    return layout, replace(content, dtype=dtype, runs=map(fill, content.runs))


def _outlasts_week(content: Content, places: dict[str, str]) -> bool:
    """Whether the times cannot be seconds of a GPS week, the other kind that LAS knows."""
    first, last = content.extent(*(name for name, place in places.items() if place == "gps_time"))
    return first < 0 or last > WEEK_SECONDS


def _best_format(
    content: Content, names: list[str], needs_modern: bool
) -> tuple[int, dict[str, str]]:
    """A point format, and the place in it of each field whose name and values suit one."""
    known = {*LEGACY_BITS, *MODERN_BITS, *(name for part in POINT_FORMATS for name, _ in part)}
    known -= {*"XYZ", *(bits.field for bits in (*LEGACY_BITS.values(), *MODERN_BITS.values()))}
    usual = {_folded(name): name for name in known} | OTHER_NAMES
    origins = {usual[_folded(name)]: name for name in reversed(names) if _folded(name) in usual}
    checked: dict[tuple[str, np.dtype, int], bool] = {}

    def fits(name: str, dtype: np.dtype, width: int = 0) -> bool:
        def test(run: np.ndarray) -> bool:
            return holds(dtype, run[name]) and not (width and run[name].max() >= 1 << width)

        if (name, dtype, width) not in checked:
            checked[name, dtype, width] = all(map(test, content.runs))
        return checked[name, dtype, width]

    def places_in(point_format: int) -> dict[str, str]:
        kinds = {name: (np.dtype(code), 0) for name, code in POINT_FORMATS[point_format]}
        kinds |= {n: (np.dtype("u1"), bits.width) for n, bits in bits_of(point_format).items()}
        return {
            name: place
            for place, name in origins.items()
            if place in kinds and fits(name, *kinds[place])
        }

    choices = range(len(POINT_FORMATS))
    order = sorted(choices, key=lambda number: needs_modern and number < FIRST_MODERN)
    return max(((number, places_in(number)) for number in order), key=lambda pair: len(pair[1]))


def _folded(name: str) -> str:
    return name.lower().replace("_", "").replace(" ", "")


def _extra_names(names: list[str], point_format: int, lose: Lose) -> dict[str, str]:
    short = [name.encode(errors="replace")[:LONGEST_NAME].decode(errors="ignore") for name in names]
    for name in set(names) - set(short):
        lose(f"the long field name {name!r}")
    taken = [*AXES, *bits_of(point_format), *(name for name, _ in POINT_FORMATS[point_format])]
    return dict(zip(names, unique_names(short, taken), strict=True))


def _filler(
    dtype: np.dtype,
    point_format: int,
    frame: Frame,
    positions: tuple[str, ...],
    places: dict[str, str],
) -> Callable[[np.ndarray], np.ndarray]:
    bits = bits_of(point_format)
    # The specification counts returns from 1.
    defaults = {"return_number", "number_of_returns"} - set(places.values())

    def fill(run: np.ndarray) -> np.ndarray:
        records = np.zeros(len(run), dtype)
        stored = np.rint(frame.stored(np.stack([run[name] for name in positions], axis=1)))
        records["X"], records["Y"], records["Z"] = stored.T
        for name, place in places.items():
            if place in bits:
                records[bits[place].field] |= run[name].astype(np.uint8) << bits[place].shift
            else:
                records[place] = run[name]
        for place in defaults:
            records[bits[place].field] |= 1 << bits[place].shift
        return records

    return fill
