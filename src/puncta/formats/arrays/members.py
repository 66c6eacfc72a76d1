"""Which arrays of a .npy or .npz file have a value for each point, and what their fields are."""

import io
import json
import math
from collections.abc import Sequence
from typing import NamedTuple

from puncta.cloud import AXES, Layout, position_fields
from puncta.errors import FormatError
from puncta.formats.arrays.npy import Array, Part
from puncta.formats.columns import check_field_count, unique_names

POSITION_NAMES = ("points", "xyz", "positions", "position", "pos", "coord", "coords", "vertices")
NOT_POSITIONS = ("normal", "colo", "rgb", "face", "triangle")


class Member(NamedTuple):
    """An entry of the archive. One that is no part of the points is kept as bytes, in the tail."""

    name: str
    is_deflated: bool
    size: int
    part: Part | None = None


def parts_of(arrays: dict[str, Array], columns: tuple[str, ...] | None) -> dict[str, Part]:
    """By the members' names."""
    stems = {name: name.removesuffix(".npy") or "array" for name in arrays}
    numeric = {name: array for name, array in arrays.items() if array.is_numeric and array.shape}
    if not numeric:
        raise FormatError("there is no array of numbers, only objects, text or single values")
    lead = max(numeric, key=lambda name: _likeness(stems[name].lower(), numeric[name]))
    first = Part(numeric[lead], (), numeric[lead].is_transposed)
    if not first.is_flat:
        check_field_count(first.width)
    parts = {}
    for name, array in numeric.items():
        part = Part(array, (), first.is_transposed and array.shape[1:] == first.grid)
        is_alike = len(first.grid) < 2 or array.is_fortran == first.array.is_fortran
        if part.grid != first.grid or not is_alike or not part.width:
            continue
        names = array.dtype.names or (stems[name],)
        if name == lead:
            names = tuple(_names_of_lead(part, names, columns))
        parts[name] = part._replace(names=names)
    if lead not in parts:
        raise FormatError(f"an array of the shape {first.array.shape} holds no points")
    order = sorted(parts, key=lambda name: name != lead)
    unique = unique_names([field or "field" for name in order for field in parts[name].names])
    check_field_count(len(unique))
    left = iter(unique)
    return {n: parts[n]._replace(names=tuple(next(left) for _ in parts[n].names)) for n in order}


def _likeness(stem: str, array: Array) -> tuple[bool, bool, int]:
    """To the array that holds the positions."""
    is_named = stem in (*POSITION_NAMES, "x") or position_fields(array.dtype) is not None
    part = Part(array, (), array.is_transposed)
    return is_named, part.width >= 3 and not stem.startswith(NOT_POSITIONS), math.prod(part.grid)


def _names_of_lead(
    part: Part, names: Sequence[str], columns: tuple[str, ...] | None
) -> Sequence[str]:
    if not part.is_flat and part.width > 1:
        usual = AXES if part.width >= 3 else ()
        names = [*usual, *(f"column_{place + 1}" for place in range(len(usual), part.width))]
    if columns and len(columns) != len(names):
        raise FormatError(f"--columns names {len(columns)} columns, but the array has {len(names)}")
    return columns or names


def layout_for(format: str, members: Sequence[Member], lead: str) -> Layout:
    """The head is the arrays' headers, one after another."""
    head = b"".join(member.part.array.header for member in members if member.part)
    listed = [[*member[:3], member.part and member.part[1:]] for member in members]
    return Layout(format, head, json.dumps([lead, listed], separators=(",", ":")))


def members_of(layout: Layout) -> tuple[list[Member], Part]:
    """And the part that leads."""
    headers, members = io.BytesIO(layout.head), []
    try:
        lead, listed = json.loads(layout.notes)
        for name, is_deflated, size, own in listed:
            part = own and Part(Array.read(headers), tuple(map(str, own[0])), bool(own[1]))
            if part and not (part.array.is_numeric and part.fields):
                raise ValueError
            if part and not part.array.dtype.names and len(part.names) not in (1, part.width):
                raise ValueError
            members.append(Member(str(name), bool(is_deflated), int(size), part or None))
        return members, next(each.part for each in members if each.name == lead and each.part)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError, StopIteration):
        raise FormatError("the notes on the arrays are damaged") from None
