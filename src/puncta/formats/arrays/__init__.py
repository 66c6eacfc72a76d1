"""NumPy's .npy and .npz: a matrix or a record array, or several arrays of one length."""

import math
import zipfile
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from puncta.cloud import Layout, packed, position_fields
from puncta.formats.arrays.members import Member, layout_for, members_of
from puncta.formats.arrays.npy import Array, Part
from puncta.formats.arrays.reading import open_reader
from puncta.formats.columns import Lose, unique_names
from puncta.formats.content import Content
from puncta.formats.source import Source, rewritable

__all__ = ["columns_of", "export", "is_organised", "open_reader", "suits", "tailless", "write"]

REFERRING = ("face", "triangle", "edge", "index", "indices")


def columns_of(layout: Layout) -> tuple[str, ...]:
    return members_of(layout)[1].names


def is_organised(layout: Layout) -> bool:
    """A grid, or points that another array, such as faces, may name by their index."""
    members, lead = members_of(layout)
    names = (member.name.lower() for member in members if not member.part)
    return len(lead.grid) > 1 or any(word in name for name in names for word in REFERRING)


def unorganised(layout: Layout) -> Layout:
    """With only the points' own arrays, each a plain list."""
    members, lead = members_of(layout)
    kept = [m._replace(size=0, part=m.part.resized(0)) for m in members if m.part]
    return layout_for(layout.format, kept, next(m.name for m in members if m.part == lead))


def tailless(layout: Layout) -> Layout:
    return unorganised(layout) if any(member.size for member in members_of(layout)[0]) else layout


def suits(layout: Layout, count: int) -> bool:
    return not is_organised(layout) or count == math.prod(members_of(layout)[1].grid)


def export(layout: Layout, content: Content, lose: Lose) -> Content:
    members, lead = members_of(layout)
    if len(lead.grid) > 1:
        lose(f"the organised shape, {' by '.join(map(str, lead.grid))}")
    for member in members:
        if not member.part:
            lose(f"the array {member.name.removesuffix('.npy')!r}")
            content = replace(content, tail=())
    return content.detached((), lose)


def write(file: BinaryIO, layout: Layout | None, content: Content, lose: Lose) -> None:
    if layout:
        members = _members_for(members_of(layout)[0], content, layout.format == "npz")
    else:
        content = content.with_colour_unpacked()
        members = _new_members(content, content.names, content.format == "npz")
    if content.format == "npz" or any(m.part and m.part.is_planar for m in members):
        content = content.held()
    if content.format == "npy":
        for part in filter(None, (member.part for member in members)):
            part.write(file, content.runs)
        file.writelines(content.tail)
        return
    tail = Source(content.tail, "the stored arrays")
    with rewritable(file) as out, zipfile.ZipFile(out, "w") as archive:
        for member in members:
            entry = zipfile.ZipInfo(member.name)
            entry.compress_type = zipfile.ZIP_DEFLATED * member.is_deflated
            with archive.open(entry, "w", force_zip64=True) as stored:
                if member.part:
                    member.part.write(stored, content.runs)
                stored.writelines(tail.exactly(member.size, f"the array {member.name!r}"))


def _members_for(members: list[Member], content: Content, is_archive: bool) -> list[Member]:
    """The source's arrays, less the fields that have gone, and with any that are new."""
    kept, covered = [], set()
    for member in members:
        if part := member.part:
            part = part.resized(content.count)
            own = packed(np.dtype(part.fields))
            names = [n for n in part.names if n in content.names and content.dtype[n] == own[n]]
            part = part if len(names) == len(part.names) else _narrowed(part, names)
            covered.update(names)
        kept.append(member._replace(part=part, name=member.name if part or not member.part else ""))
    added = tuple(name for name in content.names if name not in covered)
    if not is_archive:
        return _new_members(content, content.names, False) if added else kept
    members = [m for m in kept if m.name] + _new_members(content, added, True)
    names = unique_names([member.name for member in members])
    return [member._replace(name=name) for member, name in zip(members, names, strict=True)]


def _narrowed(part: Part, names: list[str]) -> Part | None:
    if not names:
        return None
    if part.is_flat:
        dtype, shape = np.dtype([field for field in part.fields if field[0] in names]), part.grid
    else:
        dtype = part.array.dtype
        shape = (len(names), *part.grid) if part.is_transposed else (*part.grid, len(names))
    return Part(Array.new(shape, dtype, part.array.is_fortran), tuple(names), part.is_transposed)


def _new_members(content: Content, names: tuple[str, ...], is_archive: bool) -> list[Member]:
    """Positions make a matrix. In a .npy file, other fields make it a record array."""
    dtype, count = content.dtype, content.count
    axes: tuple[str, ...] = position_fields(dtype) or ()
    if len({dtype[axis] for axis in axes}) != 1 or not set(axes) <= set(names):
        axes = ()
    parts = {"points": Part(Array.new((count, 3), dtype[axes[0]]), axes)} if axes else {}
    others = [name for name in names if name not in axes]
    if not is_archive and others:
        parts = {"": Part(Array.new((count,), dtype), names)}
    elif others:
        stems = unique_names([*parts, *(name.replace("/", "_") for name in others)])[len(parts) :]
        for stem, name in zip(stems, others, strict=True):
            parts[stem] = Part(Array.new((count, *dtype[name].shape), dtype[name].base), (name,))
    return [Member(f"{stem}.npy", False, 0, part) for stem, part in parts.items()]
