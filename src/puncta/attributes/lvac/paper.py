"""A signal as the paper codes it: RAHT coefficients of latents in RLGR, and one of its networks."""

from dataclasses import dataclass
from enum import IntFlag
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from puncta.attributes.lvac.blocks import Blocks
from puncta.attributes.lvac.changes import Changes
from puncta.attributes.lvac.networks import ARCHITECTURES, LINEAR, OUTPUTS, Head, evaluate, split
from puncta.attributes.raht.tree import invert
from puncta.errors import StreamError
from puncta.nn.models import Model
from puncta.stream import rlgr
from puncta.stream.wire import Cursor, blob, varint

SHIPPED_LEVELS = 27, 24, 21, 18


class Uses(IntFlag):
    SHIPPED_WEIGHTS = 1
    CHANGES = 2
    NORMALISATION = 4


class Start(NamedTuple):
    """A network before a fit, and the step of each latent channel."""

    matrices: list[np.ndarray]
    steps: np.ndarray


def shipped_start(model: Model, network: str, blocks: Blocks) -> Start:
    """The generalised network that was trained on blocks about as full as these."""
    if network == LINEAR:
        return Start([np.eye(OUTPUTS)], np.ones(OUTPUTS))
    fullness = len(blocks.points.order) // len(blocks)
    level = SHIPPED_LEVELS[sum(fullness >= least for least in (8, 32, 128))]
    if (net := model.nets.get(net_name(network, level))) is None:
        raise StreamError(f"it names a model without LVAC's {network} network")
    *matrices, steps = (layer.astype(np.float64) for layer in net.layers)
    return Start(matrices, steps[0])


def net_name(network: str, level: int) -> str:
    return f"lvac-{network}-{level}"


def base_of(model: Model, network: str, blocks: Blocks, uses: Uses) -> list[np.ndarray]:
    """What a stream's changes are added to."""
    if Uses.SHIPPED_WEIGHTS in uses:
        return shipped_start(model, network, blocks).matrices
    return [np.zeros(shape) for shape in ARCHITECTURES[network].shapes]


@dataclass(frozen=True, eq=False)
class PaperFunction:
    blocks: Blocks
    network: str
    uses: Uses
    base: list[np.ndarray]
    changes: Changes | None
    axes: np.ndarray  # the signal for each of the network's outputs, and then its mean
    steps: np.ndarray
    symbols: np.ndarray  # coefficient, channel

    @cached_property
    @np.errstate(all="ignore")
    def parts(self) -> tuple[Head, np.ndarray, np.ndarray]:
        """The head, the latents of the channels in use, and the matrix between them."""
        matrices = self.changes.applied(self.base) if self.changes else self.base
        (mix, head), live = split(self.network, matrices), self.symbols.any(axis=0)
        latents = np.empty((len(self.blocks), live.sum()), np.float32)
        gains = 1 if Uses.NORMALISATION in self.uses else self.blocks.gains
        if live.any():
            coefficients = self.symbols[:, live] * self.steps[live].astype(np.float64) * gains
            latents[:] = invert(self.blocks.tree, np.pad(coefficients, [(1, 0), (0, 0)]))
        return head, latents, np.ascontiguousarray(mix[live], np.float32)

    @np.errstate(all="ignore")
    def at(self, positions: np.ndarray) -> np.ndarray:
        blocks, places = self.blocks, self.blocks.places(positions)
        owners = blocks.nearest(places)
        places -= blocks.cells.take(owners, axis=0)
        inside = (2 * places.clip(0, 1) - 1).astype(np.float32)
        a, b, c = evaluate(*self.parts, owners, inside).T[..., None]
        return a * self.axes[0] + b * self.axes[1] + c * self.axes[2] + self.axes[3]

    def pack(self) -> bytes:
        parts = [varint(self.uses), self.axes.astype("<f4").tobytes()]
        parts += [self.changes.pack()] if self.changes else []
        for step, channel in zip(self.steps, self.symbols.T, strict=True):
            parts.append(blob(rlgr.encode(channel) if channel.any() else b""))
            parts.append(step.astype("<f2").tobytes() * bool(channel.any()))
        return b"".join(parts)

    @classmethod
    def unpack(cls, cursor: Cursor, blocks: Blocks, network: str, model: Model) -> Self:
        uses = Uses(cursor.varint(most=sum(Uses)))
        axes = np.frombuffer(cursor.take(4 * OUTPUTS * (OUTPUTS + 1)), "<f4").reshape(-1, OUTPUTS)
        base = base_of(model, network, blocks, uses)
        changes = Changes.unpack(cursor, base) if Uses.CHANGES in uses else None
        steps = np.zeros(ARCHITECTURES[network].latents, np.float16)
        symbols = np.zeros((len(steps), len(blocks) - 1), np.int64)
        for channel in range(len(steps)):
            if coded := cursor.blob():
                symbols[channel] = rlgr.decode(coded, len(blocks) - 1)
                steps[channel] = np.frombuffer(cursor.take(2), "<f2")[0]
        return cls(blocks, network, uses, base, changes, axes, steps, symbols.T)
