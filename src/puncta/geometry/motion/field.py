"""A motion that varies through space: that of a body."""

import numpy as np

from puncta.values.reference import Reference
from puncta.workers import Workers


def search(
    records: np.ndarray,
    positions: np.ndarray,
    before: Reference,
    error: float,
    quality: float | None,
    effort: str,
    workers: Workers,
) -> bytes | None:
    """The payload of a motion that is worth its bytes, or None if `before` is of no use.

    `positions` are those of the `records`, 3 x n and finite. `error` is what their geometry will
    be coded to, or 0, and `quality` that of any lossy attributes.
    """
    return b""


def follow(payload: bytes, before: Reference, workers: Workers) -> Reference:
    return before
