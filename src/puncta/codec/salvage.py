"""What is left of a damaged stream, and a list of what is not."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import BinaryIO, TypeVar

from puncta.codec.frames import Frames, single
from puncta.codec.header import TilesHeader, unpack_model
from puncta.errors import StreamError
from puncta.formats.untying import untied
from puncta.stream.container import read_whole_file
from puncta.stream.envelope import Body, Closing, Opening, size_of
from puncta.stream.index import Extent, FrameEntry, FrameIndex, Index, Listing
from puncta.stream.parts import FrameHead, Part, Role, TailBlock
from puncta.stream.salvage import found_opening, parts_in

Listed = TypeVar("Listed", Index, FrameIndex)

TAIL = "what followed the points, such as faces"


def salvaged(file: BinaryIO) -> Frames:
    opening, start = found_opening(file)
    if opening and opening.body is Body.WHOLE_FILE:
        return single(file)
    parts = list(parts_in(file, Extent(start, size_of(file))))
    if opening and opening.body is Body.TILES:
        return _cloud(file, opening, _index(file, start, Index), parts)
    if not (opening or any(isinstance(part.head, FrameHead) for part in parts)):
        Opening.read(file)  # which says what is wrong with it
    frames = Frames(file, FrameIndex(), unpack_model(opening.header) if opening else b"")
    frames.is_salvaged = True
    _enter_frames(frames, _index(file, start, FrameIndex), parts)
    return frames


def _index(file: BinaryIO, start: int, kind: type[Listed]) -> Listed | None:
    with suppress(StreamError):
        return kind.unpack(Listing(Closing.read(file), start))
    return None


def _span(noun: str, first: int, end: int) -> str:
    return f"{noun} {first:,}" if end == first + 1 else f"{noun}s {first:,} to {end - 1:,}"


def _left_of(parts: Sequence[Part], count: int | None) -> tuple[Index, list[str]]:
    """Of a cloud of `count` points, if that is known. The tail is kept only if it is whole."""
    found = Index.of(part for part in parts if not isinstance(part.head, FrameHead))
    tiles, lost, done = [], [], 0
    for tile in found.tiles:
        if tile.first >= done:
            lost += [_span("point", done, tile.first)] * (tile.first > done)
            tiles.append(tile)
            done = tile.first + tile.count
    blocks = [part.head[:2] for part in parts if isinstance(part.head, TailBlock)]
    is_whole = blocks == [(number, number == len(blocks) - 1) for number in range(len(blocks))]
    if count is None:
        lost.append(f"any points from {done:,} on")
    elif done < count:
        lost.append(_span("point", done, count))
    return Index(tiles, found.tail if is_whole else []), lost + [TAIL] * (not is_whole)


def _cloud(file: BinaryIO, opening: Opening, index: Index | None, parts: list[Part]) -> Frames:
    header = TilesHeader.unpack(opening.header)
    count = index.count if index else None if header.loss.moved else header.count
    left, lost = _left_of(parts, count)
    if lost and TAIL not in lost and (tie := untied(header.layout)[1]):
        lost.append(f"the {tie}, which needs every point")
    if not left.tail and TAIL not in lost:
        if index and index.tail:
            lost.append(TAIL)
        elif not index:
            lost.append("the index, and anything else that followed the points")
    if index:
        boxes = {tile.number: tile.box for tile in index.tiles}
        left.tiles[:] = [replace(tile, box=boxes.get(tile.number, ())) for tile in left.tiles]
    if not left.tiles and header.count:
        raise StreamError("none of its tiles is intact")
    return replace(single(file), partial={0: left}, lost=lost, opening=opening, is_salvaged=True)


def _by_frame(parts: Sequence[Part]) -> Iterator[tuple[Part, FrameHead, list[Part]]]:
    heads = [(at, part.head) for at, part in enumerate(parts) if isinstance(part.head, FrameHead)]
    for (at, head), end in zip(heads, [*(at for at, _ in heads[1:]), len(parts)], strict=False):
        yield parts[at], head, [part for part in parts[at + 1 : end] if part.end <= parts[at].end]


def _is_intact(file: BinaryIO, frame: Part, role: Role, inside: Sequence[Part]) -> bool:
    if role is not Role.WHOLE_FILE:
        return sum(part.end - part.offset for part in inside) == frame.head.size
    with suppress(StreamError):
        return bool(read_whole_file(file, Extent(frame.inside, frame.end)))
    return False


def _enters(frames: Frames, entry: FrameEntry, left: Index | None) -> bool:
    """Checksums hold for another stream's frame too, such as a recovered disk leaves behind."""
    frames.index.frames.append(entry)
    frames.partial |= {entry.number: left} if left else {}
    try:
        frames.opened(len(frames) - 1)
    except StreamError:
        frames.drop_last()
        return False
    return True


def _enter_frames(frames: Frames, index: FrameIndex | None, parts: Sequence[Part]) -> None:
    expected, last_whole = 0, None
    for frame, (number, role, *_), inside in _by_frame(parts):
        is_key = role is not Role.PREDICTED
        if number < expected or not (is_key or last_whole == number - 1):
            continue
        left, lost = _left_of(inside, None)
        is_intact = _is_intact(frames.file, frame, role, inside)
        if not (is_intact or (left.tiles and role is not Role.WHOLE_FILE)):
            continue
        entry = FrameEntry(number, is_key, Extent(frame.offset, frame.end))
        if not _enters(frames, entry, None if is_intact else left):
            continue
        frames.lost += [_span("frame", expected, number)] * (number > expected)
        if is_intact:
            last_whole = number
        else:
            frames.lost.append(f"of frame {number:,}, {' and '.join(lost)}")
        expected = number + 1
    if index:
        frames.index.box, frames.written = index.box, len(index.frames)
        frames.lost += [_span("frame", expected, frames.written)] * (frames.written > expected)
    else:
        frames.lost.append(f"the index, and any frames from {expected:,} on")
