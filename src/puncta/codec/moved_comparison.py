"""Holds a tile with lossy geometry against the points that it was made from."""

import numpy as np

from puncta.cloud import Frame
from puncta.codec.moved import positions_of
from puncta.codec.moving import aspect_of
from puncta.codec.positions import position_columns
from puncta.codec.records import copy_of, opaque, take
from puncta.geometry.matching import MOST_TIES, Pairing
from puncta.workers import Workers

TOLERANCE = 1e-6  # the index holds the error as a float32


def difference(
    decoded: np.ndarray, original: np.ndarray, error: float, frame: Frame, workers: Workers
) -> str:
    """Names the first one, if any. Both come with their continuous fields blanked."""
    aspect, unit = aspect_of(frame), frame.aspect[0]
    (ours, our_rows), (theirs, their_rows) = (positions_of(r, aspect) for r in (decoded, original))
    strays = np.sort(opaque(decoded)[~our_rows]), np.sort(opaque(original)[~their_rows])
    if not np.array_equal(*strays) or our_rows.any() != their_rows.any():
        return "among the points without a position"
    if not our_rows.any():
        return ""
    pairing = Pairing.of(theirs[:, their_rows], ours[:, our_rows], workers)
    if pairing.error > error * (1 + TOLERANCE):
        return f"the points lie {pairing.error * unit:.3g} away, not {error * unit:.3g}"
    decoded, original = fields_of(decoded, our_rows), fields_of(original, their_rows)
    sources, targets, *_ = pairing.back
    is_matched = np.zeros(len(decoded), np.bool_)
    is_matched[sources[decoded[sources] == original[targets]]] = True
    is_matched |= np.bincount(sources) == MOST_TIES  # more may tie than are listed
    return "" if is_matched.all() else "a point's fields are not its nearest original's"


def fields_of(records: np.ndarray, is_wanted: np.ndarray) -> np.ndarray:
    """All but the positions, as strings of bytes."""
    records = copy_of(take(records, np.flatnonzero(is_wanted)))
    for column in position_columns(records):
        column[:] = 0
    return opaque(records)
