"""Mutates small streams of every coder, repairs their checksums, and decodes what comes of them.

`python tests/fuzz_streams.py COUNT [SEED]` turns the kernels' bounds checks on, for which they are
compiled into NUMBA_CACHE_DIR or a temporary folder, and allows 1 GB more than the first round trips
took. It prints nothing but a last line unless an input crashes, hangs, warns or runs out of memory.
"""

import os
import tempfile

if __name__ == "__main__":
    CACHE = tempfile.TemporaryDirectory()
    os.environ.setdefault("NUMBA_CACHE_DIR", CACHE.name)
    os.environ["NUMBA_BOUNDSCHECK"] = "1"

import copy
import faulthandler
import io
import random
import resource
import sys
import time
import traceback
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import clouds
import numpy as np
from fuzz_files import TARGETS, as_cloud, mutated, seeds

import puncta
from puncta.codec import decoder
from puncta.codec.excerpt import Excerpt, Selection
from puncta.codec.frames import open_frames
from puncta.codec.header import pack_model, squeezed
from puncta.codec.mover import Mover
from puncta.codec.pipeline import Pipeline
from puncta.codec.salvage import salvaged
from puncta.codec.sources import CloudSource
from puncta.codec.usual_words import WORDS
from puncta.nn.models import Model, Weights
from puncta.stream import envelope, parts
from puncta.stream.chunk import Coder
from puncta.stream.container import TileWriter
from puncta.stream.envelope import Body, Opening, close
from puncta.stream.index import Extent, FrameEntry, FrameIndex
from puncta.stream.parts import FrameHead, Role
from puncta.stream.wire import blob, block, text

MEMORY = 1 << 30
SECONDS, HUNG_SECONDS = 20, 120  # a header may truly ask for a million points
TYPES = "b1", "u1", "i2", "u4", "i8", "u8", "f2", "f4", "f8"


class Matching(bytes):
    """A content hash is as easily forged as a checksum, but only by decoding first."""

    def __ne__(self, other):
        return False


@dataclass
class Frame:
    header: object
    tiles: list
    tail: list
    is_key: bool
    description: bytes = b""


def moving(cloud, frames=3):
    """With a little that is new in each frame."""
    take = []
    for time_ in range(frames):
        records = cloud.records[np.arange(len(cloud)) % 97 != time_].copy()
        records["x"] += np.float32(time_ if records["x"][1] % 1 == 0 else time_ / 50)
        take.append(puncta.Cloud.from_records(records))
    return take


def originals():
    ball, oriented = clouds.ball(8), clouds.oriented(500)
    bare, doubled = puncta.Cloud(ball.positions), np.repeat(ball.records, 2)
    sweeps = clouds.sweep(by_ring=True), clouds.sweep(by_ring=False)
    deep, scan = {"geometry_codec": "unifhid"}, {"geometry_codec": "scan"}
    yield from ((cloud, {}) for cloud in (ball, clouds.depth_view(30, 20), oriented, *sweeps))
    yield clouds.shuffled(puncta.Cloud.from_records(doubled)), {}
    yield puncta.Cloud.from_records(clouds.flight(2500)), scan
    for codec in "raht", "raht-rlgr":
        yield oriented, {"attribute_quality": 70, "attribute_codec": codec}
    yield ball, {"attribute_quality": 50, "attribute_codec": "lvac"}
    yield ball, {"quality": 60, "geometry_codec": "octree"}
    yield sweeps[1], {"geometry_quality": 60, **scan}
    yield from ((bare, {"geometry_quality": quality, **deep}) for quality in ("exact", 50, 80))
    yield clouds.oriented(150), {"geometry_quality": 50, **deep}
    yield [*moving(ball), moving(ball)[-1]], {}
    yield moving(ball), {"quality": 60, **deep}
    yield moving(bare, 2), deep
    yield moving(clouds.depth_view(30, 20), 2), scan
    yield moving(oriented, 2), {"attribute_quality": 70}
    yield moving(sweeps[0], 2), {}
    yield moving(sweeps[1], 2), {"geometry_quality": 60, **scan}
    for suffix, data in seeds():
        if suffix in (".laz", ".e57", ".npz", ".ply", ".csv", ".ptx"):
            yield as_cloud(data, suffix), {}


def parsed(cloud, settings):
    with (
        patch.object(CloudSource, "_render", lambda _: b""),
        patch.object(Mover, "beats_rounding", lambda *_: True),
    ):
        data = puncta.encode(cloud, effort="fast", threads=1, verify=True, **settings)
    frames = open_frames(io.BytesIO(data))
    for place, entry in enumerate(frames.index.frames):
        container = (stream := frames.opened(place)).container
        tiles = [*map(container.tile, range(len(container.index.tiles)))]
        tail = [*map(container.tail_block, range(len(container.index.tail)))]
        yield Frame(stream.header, tiles, tail, entry.is_key)


def written(frames, model):
    """By the real writer, so that every size and checksum is right."""
    sequence, index, like = io.BytesIO(), FrameIndex(), WORDS
    sequence.write((opening := Opening(Body.SEQUENCE, pack_model(model))).pack())
    for number, frame in enumerate(frames):
        description, file = frame.description or frame.header.describe(), io.BytesIO()
        writer = TileWriter(file, blob(squeezed(description)) + pack_model(model))
        start = file.tell()
        for tile in frame.tiles:
            writer.add_tile(tile, (0, 0, 0, 99, 99, 99))
        for tail in frame.tail:
            writer.add_tail_block(tail)
        body = file.getvalue()[start:]
        writer.finish()
        if len(frames) == 1:
            return file.getvalue()
        packed = squeezed(named := text("name") + description, WORDS if frame.is_key else like)
        role, like, start = Role.KEY if frame.is_key else Role.PREDICTED, named, sequence.tell()
        sequence.write(parts.marked(FrameHead(number, role, len(body), packed)) + body)
        index.frames.append(FrameEntry(number, frame.is_key, Extent(start, sequence.tell())))
    close(sequence, opening, index.pack())
    return sequence.getvalue()


def mutated_payload(data, chance):
    if not data or chance.random() < 0.3:
        return mutated(data, chance)
    # Most of what sizes an array lies near the start.
    place = chance.randrange(min(len(data), chance.choice([12, 40, 400, len(data)])))
    byte = chance.choice(
        [0, 1, 127, 255, data[place] ^ 1 << chance.randrange(8), chance.randrange(256)]
    )
    return data[:place] + bytes([byte]) + data[place + 1 :]


def mutated_chunks(chunks, chance, everything):
    at, kind = chance.randrange(len(chunks)), chance.randrange(24)
    chunk = chunks[at]
    if kind == 0:
        chunks[at] = replace(chunk, coder=chance.choice([*Coder]))
    elif kind == 1:
        chunks[at] = replace(chunk, fields=tuple(chance.sample(range(7), chance.randrange(4))))
    elif kind == 2:
        del chunks[at]
    elif kind == 3:
        other = chance.choice(chance.choice(chance.choice(everything)).tiles[0].chunks)
        chunks[at : at + chance.randrange(2)] = [replace(other, reads=())]
    else:
        chunks[at] = replace(chunk, payload=mutated_payload(chunk.payload, chance))


def mutated_model(model, chance):
    nets = dict(model.nets)
    name = chance.choice(sorted(nets))
    layers, schedule = [*nets[name].layers], nets[name].schedule.copy()
    at, kind = chance.randrange(len(layers)), chance.randrange(8)
    if kind == 0 and schedule.size:
        schedule.flat[chance.randrange(schedule.size)] = chance.choice([0, -1, 0.9, 1, 1e9, np.nan])
    elif kind == 1:
        layers[at] = layers[at].astype("f4").clip(-1, 1) * chance.choice([0, 1e3, 6e4, np.inf])
    elif kind == 2:
        layers[at] = layers[at][..., : chance.choice([0, 1, 32])]
    elif kind == 3:
        layers[at] = layers[at][: chance.choice([0, 1, 32])]
    elif kind in (6, 7):  # still a sound net, but with fewer inputs than its coder may count on
        layers[0] = layers[0][..., : 32 * chance.randrange(layers[0].shape[-1] // 32 + 1)]
    elif kind == 4:
        del layers[at]
    else:
        layers, schedule = nets[chance.choice(sorted(nets))]
    return Model.of(nets | {name: Weights(tuple(layers), schedule)})


def mutated_stream(original, chance, everything):
    frames = [copy.copy(frame) for frame in original]
    frame, kind, model = chance.choice([*frames, frames[-1]]), chance.randrange(40), b""
    header, (tile, *others) = frame.header, frame.tiles
    if kind < 2:
        frame.description = mutated(header.describe(), chance)
    elif kind < 4:
        fields, at = header.dtype.descr, chance.randrange(len(header.dtype))
        fields[at] = fields[at][0], chance.choice(TYPES), *chance.choice([(), (), (), (2,)])
        frame.header = replace(header, dtype=np.dtype(fields))
    elif kind < 6:
        count = chance.choice([1, 2, tile.count - 1, tile.count + 1, 2 * tile.count, 1 << 15])
        frame.tiles, frame.header = [replace(tile, count=count)], replace(header, count=count)
    elif kind == 6:
        with np.errstate(all="ignore"):
            own = mutated_model(chance.choice(header.models.load().models), chance)
        digests, model = (own.digest, *header.models.digests), own.data
        frame.header = replace(header, models=header.models._replace(digests=digests))
    elif kind == 7 and len(frames) > 1:
        frames[0] = chance.choice(everything)[0]
    elif kind < 11:
        spoilt = iter(np.arange(999) == chance.randrange(4 * len(frames)))

        def spoiling(data):
            return block(mutated(data, chance) if next(spoilt) else data)

        with patch.object(parts, "block", spoiling), patch.object(envelope, "block", spoiling):
            return written(frames, model)
    elif kind == 11:
        return mutated(written(frames, model), chance)
    else:
        mutated_chunks(chunks := [*tile.chunks], chance, everything)
        frame.tiles = [replace(tile, chunks=chunks), *others]
    return written(frames, model)


def attempt(data, chance, pipeline):
    """Whether it decoded."""
    selections = [Selection(level=3), Selection(box=(0, 0, 0, 9, 9, 9)), Selection(("x",))]
    selection = chance.choice([Selection()] * 12 + selections)
    try:
        if chance.random() < 0.05:
            puncta.info(data)
        frames = (salvaged if chance.random() < 0.1 else open_frames)(io.BytesIO(data))
        for _, stream, own in frames.played(pipeline):
            excerpt = Excerpt(stream, selection, own)
            if stream.layout or chance.random() < 0.05:
                own = [stream.layout.format] * len(TARGETS) if stream.layout else []
                excerpt.write(io.BytesIO(), chance.choice([*TARGETS, *own]), True)
            else:
                excerpt.cloud()
    except puncta.PunctaError:
        return False
    return True


def main(count, seed=0):
    everything, decoded = [[*parsed(*original)] for original in originals()], 0
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + MEMORY,) * 2)
    warnings.simplefilter("error", RuntimeWarning)
    decoder.hash_records = lambda records: Matching()
    with Pipeline(1) as pipeline:
        for number in range(seed, seed + count):
            chance, start = random.Random(number), time.process_time()
            faulthandler.dump_traceback_later(HUNG_SECONDS, exit=True)
            try:
                data = mutated_stream(everything[number % len(everything)], chance, everything)
                decoded += attempt(data, chance, pipeline)
                assert time.process_time() - start < SECONDS, "too slow"
            except Exception:
                print(f"input {number}:", traceback.format_exc(-3), flush=True)
    faulthandler.cancel_dump_traceback_later()
    print(f"{decoded} of {count} were decoded")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
