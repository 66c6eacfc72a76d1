"""The analysis network, which finds latents in one pass where other efforts fit them.

Blocks' means are good latents but not the best, since patches overlap. The net sees what the field
made from the means leaves undone around a block and its neighbours, and weighs that into a
correction. Only encoders run it.
"""

import numpy as np

from puncta.attributes.lvac.blend import (
    GAIN,
    INPUTS,
    KINDS,
    SLOTS,
    Batch,
    Scene,
    blended,
    corner_of,
    look,
    new_batch,
    patches_of,
    records_of,
    scene_of,
)
from puncta.attributes.lvac.blocks import Blocks
from puncta.attributes.lvac.networks import OUTPUTS
from puncta.attributes.lvac.search import Bricks
from puncta.jit import kernel
from puncta.nn.lanes import LANES
from puncta.nn.models import Weights
from puncta.nn.net import Net, new_net, predict

ANALYSIS_OUTPUTS = 40  # KINDS * SLOTS, rounded up for the engine


@kernel
def spread_back(bricks: Bricks, places: np.ndarray, errors: np.ndarray, sums: np.ndarray) -> None:
    for point in range(len(places)):
        for corner in range(8):
            block, share, _, _, _ = corner_of(bricks, places, point, corner)
            for channel in range(OUTPUTS):
                sums[block + 1, channel] += share * errors[point, channel]


def leftovers(
    blocks: Blocks, places: np.ndarray, values: np.ndarray, means: np.ndarray, synthesis: Weights
) -> np.ndarray:
    """Records of the detail missed around each block, over its weight, with means for latents."""
    errors = values - blended(blocks, patches_of(blocks, means, synthesis), places)
    errors -= blocks.means(errors)[blocks.block_of_point]
    sums = records_of(np.zeros_like(means))
    spread_back(blocks.bricks, places, errors, sums)
    sums[1:] /= blocks.weights[:, None]
    return sums


@kernel
def correct(scene: Scene, net: Net, batch: Batch, left: np.ndarray, latents: np.ndarray) -> None:
    for first in range(0, len(latents), LANES):
        look(scene, first, batch, net.units)
        predict(net)
        for lane in range(min(LANES, len(latents) - first)):
            for channel in range(OUTPUTS):
                row = net.output + min(channel, KINDS - 1) * SLOTS
                for slot in range(SLOTS):
                    error = left[batch.around[lane, slot], channel]
                    latents[first + lane, channel] += GAIN * net.units[row + slot, lane] * error


def analysed_latents(
    blocks: Blocks, places: np.ndarray, values: np.ndarray, synthesis: Weights, analysis: Weights
) -> np.ndarray:
    """`places` and `values` are in the order of the blocks' points."""
    latents = blocks.means(values)
    left, net = (
        leftovers(blocks, places, values, latents, synthesis),
        new_net(analysis, INPUTS, (ANALYSIS_OUTPUTS,)),
    )
    correct(scene_of(blocks, latents), net, new_batch(), left, latents)
    return latents
