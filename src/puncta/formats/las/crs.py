"""A LAS file's coordinate system, as WKT or GeoTIFF keys: its units and its name."""

import re
import struct
from collections.abc import Mapping

import numpy as np

from puncta.cloud import DEGREES
from puncta.formats.las.header import Head, Key
from puncta.formats.systems import units_in

PROJECTION = b"LASF_Projection"
WKT, OLD_WKT, GEO_KEYS = (PROJECTION, 2112), (b"liblas", 2112), (PROJECTION, 34735)
FULL_TURN = 360

MODEL, GEOGRAPHIC_CODE, PROJECTED_CODE, VERTICAL_CODE = 1024, 2048, 3072, 4096
LINEAR_UNIT, VERTICAL_UNIT = 3076, 4099
PROJECTED_MODEL, GEOGRAPHIC_MODEL, USER_DEFINED = 1, 2, 32767
USUALLY_GEOGRAPHIC = range(4000, 5000)
UNIT_CODES = {9001: "metres", 9002: "feet", 9003: "US survey feet"}


def units_of(head: Head, records: Mapping[Key, bytes]) -> tuple[str, str]:
    """Across and upward. Each is empty where the file does not say."""
    (across, up), keys = units_in(wkt_of(records)), _geo_keys(records)
    if not across and _is_geographic(keys):
        across = DEGREES
    across = across or UNIT_CODES.get(keys.get(LINEAR_UNIT, 0), "")
    if not across and _looks_geographic(head):
        across = DEGREES
    return across, up or UNIT_CODES.get(keys.get(VERTICAL_UNIT, 0), "")


def wkt_of(records: Mapping[Key, bytes]) -> bytes:
    return records.get(WKT, records.get(OLD_WKT, b"")).split(b"\0")[0].strip()


def name_of(records: Mapping[Key, bytes]) -> bytes:
    """The system as WKT, or else as EPSG codes. Empty if the file has neither."""
    keys = _geo_keys(records)
    across = GEOGRAPHIC_CODE if _is_geographic(keys) else PROJECTED_CODE
    if (wkt := wkt_of(records)) or not _is_code(keys, across):
        return wkt
    upward = b"+%d" % keys[VERTICAL_CODE] if _is_code(keys, VERTICAL_CODE) else b""
    return b"EPSG:%d%s" % (keys[across], upward)


def has_keys(records: Mapping[Key, bytes]) -> bool:
    return any(map(_geo_keys(records).get, (GEOGRAPHIC_CODE, PROJECTED_CODE, VERTICAL_CODE)))


def keys_for(name: bytes, may_be_degrees: bool) -> bytes:
    """GeoTIFF keys for EPSG codes, if the number and the coordinates agree on the kind."""
    if not (found := re.fullmatch(rb"EPSG:(\d{4,5})(?:\+(\d{4,5}))?", name.upper())):
        return b""
    across, upward = map(int, found.groups(0))
    if max(across, upward) >= USER_DEFINED or may_be_degrees != (across in USUALLY_GEOGRAPHIC):
        return b""
    keys = {MODEL: PROJECTED_MODEL, PROJECTED_CODE: across}
    if may_be_degrees:
        keys = {MODEL: GEOGRAPHIC_MODEL, GEOGRAPHIC_CODE: across}
    keys |= {VERTICAL_CODE: upward} if upward else {}
    rows = [(1, 1, 0, len(keys)), *((key, 0, 1, value) for key, value in keys.items())]
    return np.array(rows, "<u2").tobytes()


def _is_geographic(keys: dict[int, int]) -> bool:
    if not keys.get(MODEL):
        return _is_code(keys, GEOGRAPHIC_CODE) and not keys.keys() & {PROJECTED_CODE, LINEAR_UNIT}
    return keys[MODEL] == GEOGRAPHIC_MODEL and not _is_code(keys, PROJECTED_CODE)


def _is_code(keys: dict[int, int], key: int) -> bool:
    return 0 < keys.get(key, 0) < USER_DEFINED


def _geo_keys(records: Mapping[Key, bytes]) -> dict[int, int]:
    data = records.get(GEO_KEYS, b"")
    entries = struct.iter_unpack("<4H", data[8 : len(data) - len(data) % 8])
    return {key: value for key, elsewhere, _, value in entries if not elsewhere}


def _looks_geographic(head: Head) -> bool:
    """Steps across that are far finer than the step upward, within the range of degrees."""
    (x, y, z), bounds = head.public["scale"].tolist(), head.public["highest_and_lowest"]
    return bool(0 < max(x, y) <= min(1e-6, z / 1000) and (np.abs(bounds[:2]) <= FULL_TURN).all())
