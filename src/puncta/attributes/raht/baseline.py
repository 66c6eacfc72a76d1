"""Plain RAHT, rounded and coded by RLGR: the baseline of the LVAC paper."""

from collections.abc import Sequence

import numpy as np

from puncta.attributes.raht.spectrum import Source
from puncta.attributes.raht.tree import Tree, invert, new_records, transform
from puncta.stream import rlgr
from puncta.stream.wire import Cursor, blob


def encode(
    tree: Tree, steps: Sequence[np.ndarray], sources: Sequence[Source]
) -> tuple[bytes, list[np.ndarray]]:
    """The payload, and the signals as they will be decoded. Each has a step for each channel."""
    payload, signals = b"", []
    for own_steps, source in zip(steps, sources, strict=True):
        coefficients = transform(tree, source.means[-1][1:, : len(own_steps)])
        symbols = np.rint(coefficients / own_steps).astype(np.int64)
        payload += b"".join(blob(rlgr.encode(channel)) for channel in symbols.T)
        signals.append(rebuilt(tree, symbols * own_steps))
    return payload, signals


def decode(tree: Tree, steps: Sequence[np.ndarray], cursor: Cursor, depth: int) -> list[np.ndarray]:
    """Down to the level at `depth`."""
    signals, upper = [], tree._replace(levels=tree.levels[: depth + 1])
    count = len(upper.levels[-1].keys) - 1
    for own_steps in steps:
        symbols = np.column_stack([rlgr.decode(cursor.blob(), count) for _ in own_steps])
        coefficients = symbols * own_steps
        coefficients[0] *= np.sqrt(count / len(tree.order))  # `invert` counts a point for each
        signals.append(tree.on_leaves(depth, rebuilt(upper, coefficients)))
    return signals


def rebuilt(tree: Tree, coefficients: np.ndarray) -> np.ndarray:
    signal = new_records(len(coefficients) + 1)
    signal[1:, : coefficients.shape[1]] = invert(tree, coefficients)
    return signal
