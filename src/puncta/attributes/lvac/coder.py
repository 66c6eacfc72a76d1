"""Codes a group's signals as functions of space, and reads those functions back."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from puncta.attributes.lvac.blend import records_of
from puncta.attributes.lvac.blocks import GREATEST_VOXEL, LEAST_VOXEL, Pyramid, voxel_side
from puncta.attributes.lvac.choices import BLEND, LEVELS, PAPER_NETWORKS, Choices
from puncta.attributes.lvac.hull import Search
from puncta.attributes.lvac.networks import OUTPUTS
from puncta.attributes.lvac.paper import PaperFunction
from puncta.attributes.lvac.predicted import BlendedFunction, Engine
from puncta.nn.models import DIGEST_BYTES, Models, shipped, shipped_models
from puncta.notices import announce_progress
from puncta.stream.wire import Cursor, blob, damaged, varint
from puncta.workers import Workers

MODEL = "lvac"
NETWORKS = BLEND, *PAPER_NETWORKS  # their numbers are part of the format

Function = BlendedFunction | PaperFunction


class Field(NamedTuple):
    """The functions of a group's signals. They give values in steps."""

    pyramid: Pyramid
    functions: list[Function]
    steps: Sequence[np.ndarray]

    @np.errstate(all="ignore")
    def signals_at(self, positions: np.ndarray) -> list[np.ndarray]:
        return [
            records_of(function.at(positions)[:, : len(steps)] * steps.astype(np.float32))
            for function, steps in zip(self.functions, self.steps, strict=True)
        ]


def encode(
    positions: np.ndarray,
    steps: Sequence[np.ndarray],
    signals: Sequence[np.ndarray],
    choices: Choices,
    tools: tuple[Models, Workers],
) -> tuple[bytes, Field]:
    """`positions` are measured from the cloud's lowest corner, and `signals` are records."""

    def progress(task: str, done: int, total: int) -> None:
        tools[1].submit(int)  # raises once the workers are closed, so that Ctrl-C ends a fit
        announce_progress(task, done, total)

    pyramid, model = Pyramid(positions, voxel_side(positions)), shipped_models()[MODEL]
    payload, functions = model.digest + blob(struct.pack(">d", pyramid.voxel).rstrip(b"\0")), []
    for own_steps, signal in zip(steps, signals, strict=True):
        values = np.zeros((len(positions), OUTPUTS), np.float32)
        values[:, : len(own_steps)] = signal[1:, : len(own_steps)] / own_steps
        function: Function
        if choices.networks == (BLEND,):
            engine, network = Engine(*tools, len(own_steps)), BLEND
            function = Search(pyramid, values, choices, model, engine, progress).best()
        else:
            from puncta.attributes.lvac.fit.paper import Fitting, fitted_function

            function = fitted_function(pyramid, values, Fitting(choices, model, progress))
            network = function.network
        kind = NETWORKS.index(network) * len(LEVELS) + LEVELS.index(function.blocks.level)
        payload += varint(kind) + function.pack()
        functions.append(function)
    return payload, Field(pyramid, functions, steps)


def decode(
    positions: np.ndarray,
    steps: Sequence[np.ndarray],
    cursor: Cursor,
    tools: tuple[Models, Workers],
) -> Field:
    model = shipped(cursor.take(DIGEST_BYTES))
    (voxel,) = struct.unpack(">d", cursor.take(cursor.varint(most=8)).ljust(8, b"\0"))
    if not LEAST_VOXEL <= voxel <= GREATEST_VOXEL:
        raise damaged("LVAC's voxels have an impossible size")
    pyramid, functions = Pyramid(positions, voxel), list[Function]()
    for own_steps in steps:
        number, depth = divmod(cursor.varint(most=len(NETWORKS) * len(LEVELS) - 1), len(LEVELS))
        network, blocks = NETWORKS[number], pyramid[LEVELS[depth]]
        if network == BLEND:
            engine = Engine(*tools, len(own_steps))
            functions.append(BlendedFunction.unpack(cursor, blocks, model, engine))
        else:
            functions.append(PaperFunction.unpack(cursor, blocks, network, model))
    cursor.finish()
    return Field(pyramid, functions, steps)
