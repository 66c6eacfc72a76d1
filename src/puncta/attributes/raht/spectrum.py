"""Counts a signal's plain coefficients by size, from which the encoder plans without coding."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from puncta.attributes.raht.tree import CHANNELS, Level, Tree, children_of, means_of
from puncta.jit import kernel

BIN_SHIFT, BINS = 22, 384  # a bin is the top bits of a float32's energy: two to an octave
ENERGIES = ((2 * np.arange(BINS, dtype=np.int32) + 1) << BIN_SHIFT - 1).view("f4").astype(float)
LARGEST_ENERGY = np.float32(ENERGIES[-1])

DEAD_ZONE = 0.55  # in steps: a larger coefficient leaves about this error
ROUNDING_ERROR = 0.03  # squared, from going back to 8 bits
LUMA_WEIGHT = 6  # in YUV PSNR
CHROMA_RANGE = 0.5, 2.0
WORTH_CODING = 1.2  # squared steps: the least that a lone coefficient must have to pay for itself
NEGLIGIBLE = 1e-4  # squared steps of error, for each bit of the signal


class Source(NamedTuple):
    """What an encoder knows of a signal."""

    means: list[np.ndarray]
    spectrum: np.ndarray  # level, channel, bin
    past: np.ndarray | None = None  # the frame before, on the leaves


def analysed(tree: Tree, signal: np.ndarray) -> Source:
    means = means_of(tree, signal)
    spectrum = np.zeros((len(means), CHANNELS, BINS), np.int64)
    for level, below, *rest in zip(tree.levels, tree.levels[1:], means[1:], spectrum, strict=False):
        count_coefficients(level, below, *rest)
    return Source(means, spectrum)


def with_past(tree: Tree, source: Source, past: np.ndarray) -> Source:
    """A level's spectrum becomes that of its changes, where those are smaller than its details."""
    changes, sizes = analysed(tree, source.means[-1] - past).spectrum, np.sqrt(ENERGIES)
    is_smaller = ((changes - source.spectrum) * sizes).sum(axis=2, keepdims=True) < 0
    return Source(source.means, np.where(is_smaller, changes, source.spectrum), past)


@kernel
def count_coefficients(level: Level, below: Level, means: np.ndarray, counts: np.ndarray) -> None:
    for node in range(1, len(level.keys)):
        left, right = children_of(level, node)
        weight = below.weights[left] * below.weights[right] / level.weights[node]
        for channel in range(CHANNELS):
            detail = means[right, channel] - means[left, channel]
            size = np.float32(min(detail * detail * weight, LARGEST_ENERGY)).view(np.uint32)
            counts[channel, size >> BIN_SHIFT] += left != right


def balanced_steps(counts: np.ndarray, step: float) -> np.ndarray:
    """Steps for Y, U and V at which a bit buys as much YUV PSNR in one as in another."""
    steps, points = np.full(CHANNELS, step), max(int(counts[0].sum()), 1)
    for _ in range(4):
        errors = np.minimum(ENERGIES, np.square(DEAD_ZONE * steps[:, None]))
        errors = (counts * errors).sum(axis=1) / points + ROUNDING_ERROR
        steps[1:] = step * np.sqrt(LUMA_WEIGHT * errors[1:] / errors[0]).clip(*CHROMA_RANGE)
    return steps


def estimated_bits(counts: np.ndarray, steps: np.ndarray) -> float:
    """A fit to generated clouds: often a sixth out, but by much the same at nearby steps."""
    energies = ENERGIES / np.square(steps[:, None])
    odds = (2 * energies) ** 3  # of not being rounded to zero
    bits = 2.2 * odds / (1 + odds) + 0.27 * np.log2(1 + np.square(energies))
    return float((counts * bits).sum())


def silent_levels(spectrum: np.ndarray, steps: np.ndarray) -> Sequence[int]:
    """For each channel, how many of the finest levels have too little to be worth any symbol."""
    gains = np.maximum(ENERGIES / np.square(steps[:, None]) - WORTH_CODING, 0)
    lost = (spectrum[-2::-1] * gains).sum(axis=2).cumsum(axis=0)
    bearable = NEGLIGIBLE * estimated_bits(spectrum.sum(axis=0), steps)
    return (lost <= bearable).sum(axis=0).tolist()
