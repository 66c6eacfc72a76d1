"""A signal as we code it: latents predicted from their neighbours, and the blending network.

The latents go through the learned predictive RAHT, with blocks for its leaves.
"""

from dataclasses import dataclass
from enum import IntFlag
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from puncta.attributes.cells import halves_of
from puncta.attributes.lvac.blend import blended, patches_of, records_of
from puncta.attributes.lvac.blocks import Blocks
from puncta.attributes.lvac.changes import Changes
from puncta.attributes.lvac.networks import OUTPUTS
from puncta.attributes.options import Options
from puncta.attributes.raht import learned
from puncta.attributes.raht.spectrum import analysed
from puncta.errors import StreamError
from puncta.nn.models import Model, Models, Weights
from puncta.stream.wire import Cursor, blob, varint
from puncta.workers import Workers

SYNTHESIS, ANALYSIS = "lvac-blend", "lvac-analysis"
HALVED_FROM = 400_000  # blocks: for fewer, a second thread is not worth the bits


class Has(IntFlag):
    NETWORK = 1
    CHANGES = 2
    HALVES = 4


class Engine(NamedTuple):
    """What codes a signal's latents."""

    models: Models
    workers: Workers
    channels: int


class Latents(NamedTuple):
    payloads: list[bytes]
    decoded: np.ndarray


def net_of(model: Model, name: str) -> Weights:
    if name not in model.nets:
        raise StreamError(f"it names a model without the {name} net")
    return model.nets[name]


def parts_of(blocks: Blocks, is_halved: bool) -> list[np.ndarray]:
    return halves_of(blocks.cells.T) if is_halved else [np.arange(len(blocks))]


def encode_latents(blocks: Blocks, wanted: np.ndarray, engine: Engine, options: Options) -> Latents:
    decoded, steps = np.empty_like(wanted), [np.ones(engine.channels)]

    def code(rows: np.ndarray) -> bytes:
        tree = blocks.tree_over(rows)
        source = analysed(tree, records_of(wanted.take(rows, axis=0)))
        payload, (signal,) = learned.encode(tree, steps, [source], engine.models, options.price)
        decoded[rows] = signal[1:, :OUTPUTS]
        return payload

    parts = parts_of(blocks, options.threaded and len(blocks) >= HALVED_FROM)
    return Latents(engine.workers.map(code, parts), decoded)


def decode_latents(cursor: Cursor, blocks: Blocks, is_halved: bool, engine: Engine) -> Latents:
    decoded, steps = np.empty((len(blocks), OUTPUTS), np.float32), [np.ones(engine.channels)]
    parts = parts_of(blocks, is_halved)
    payloads = [cursor.blob() for _ in parts]

    def code(number: int) -> None:
        tree, own = blocks.tree_over(parts[number]), Cursor.over(payloads[number], cursor.part)
        decoded[parts[number]] = learned.decode(tree, steps, own, engine.models)[0][1:, :OUTPUTS]

    engine.workers.map(code, range(len(parts)))
    return Latents(payloads, decoded)


@dataclass(frozen=True, eq=False)
class BlendedFunction:
    blocks: Blocks
    latents: Latents
    workers: Workers
    shipped: Weights | None  # without a net, patches are flat
    changes: Changes | None = None

    @cached_property
    def patches(self) -> np.ndarray:
        weights = self.shipped
        if weights and self.changes:
            layers = (layer.astype(np.float16) for layer in self.changes.applied(weights.layers))
            weights = weights._replace(layers=tuple(layers))
        return patches_of(self.blocks, self.latents.decoded, weights, self.workers)

    def at(self, positions: np.ndarray) -> np.ndarray:
        return blended(self.blocks, self.patches, self.blocks.places(positions))

    def pack(self) -> bytes:
        payloads, changes = self.latents.payloads, self.changes.pack() if self.changes else b""
        uses = bool(self.shipped), bool(self.changes), len(payloads) > 1
        has = sum(flag for flag, is_used in zip(Has, uses, strict=True) if is_used)
        return varint(has) + changes + b"".join(map(blob, payloads))

    @classmethod
    def unpack(cls, cursor: Cursor, blocks: Blocks, model: Model, engine: Engine) -> Self:
        has, shipped = Has(cursor.varint(most=sum(Has))), net_of(model, SYNTHESIS)
        changes = Changes.unpack(cursor, shipped.layers) if Has.CHANGES in has else None
        latents = decode_latents(cursor, blocks, Has.HALVES in has, engine)
        return cls(
            blocks, latents, engine.workers, shipped if Has.NETWORK in has else None, changes
        )
