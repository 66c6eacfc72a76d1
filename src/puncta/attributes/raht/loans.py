"""Lets the encoder take back part of what a level borrowed from the frame before.

An error too small for a symbol is handed on from frame to frame, and a decoder cannot tell it from
texture. A *loan* is the part of a detail without a residual that its neighbours did not predict.
Each level ends with the share of its loans to drop, which keeps such errors from piling up.
"""

from typing import NamedTuple

import numpy as np

from puncta.attributes.raht.batch import CHANNEL_ROWS, DETAIL, RESIDUAL, TARGET, Batch, Stage
from puncta.attributes.raht.lessons import WEIGHT
from puncta.attributes.raht.neighbours import AROUND
from puncta.attributes.raht.past import IS_HELD
from puncta.attributes.raht.prediction import LARGEST, borrowed_detail
from puncta.attributes.raht.tree import CHANNELS
from puncta.jit import inline, kernel
from puncta.nn.functions import clamp, flush
from puncta.nn.lanes import LANES, aligned, most, sum_of
from puncta.nn.memory import get, get_lane, put
from puncta.stream.range_coder import RangeCoder, code_symbol, new_counters

SHARES, SHARE_BITS = np.array([0, -0.2, -0.1, 0.1, 0.2, 0.35, 0.6, 1], np.float32), 3
SHARE_COST = 4.0  # bits, of any share but 0


class Loans(NamedTuple):
    work: np.ndarray
    fits: np.ndarray  # for each channel: the sums of loan times error, and of loan squared
    counters: np.ndarray


def new_loans() -> Loans:
    return Loans(aligned((1, LANES)), np.zeros((CHANNELS, 2)), new_counters(1 << SHARE_BITS))


@kernel
def note_loans(loans: Loans, batch: Batch, stage: Stage, nodes: np.ndarray) -> None:
    rows, per_gain = batch.channels, 1.0 / most(get(batch.slopes, AROUND), 0.5)
    is_free = get(batch.lesson, WEIGHT) * (1.0 - get(batch.lesson, IS_HELD))
    for channel in range(len(stage.per_step)):
        own = channel * CHANNEL_ROWS
        detail = get(rows, own + DETAIL)
        loan = flush(clamp(detail - borrowed_detail(batch, own), LARGEST))
        loan *= is_free * (get(rows, own + RESIDUAL) == 0.0)
        if len(stage.truth):
            loans.fits[channel, 0] += sum_of(loan * (detail - get(rows, own + TARGET)))
            loans.fits[channel, 1] += sum_of(loan * loan)
        put(loans.work, 0, loan * per_gain)
        for lane in range(len(nodes)):
            stage.past.loans[nodes[lane], channel] = get_lane(loans.work, 0, lane)


@inline
def best_share(product: float, energy: float, price: float) -> int:
    wanted, choice = product / (energy + 1e-9), 0
    for option in range(len(SHARES)):
        if abs(SHARES[option] - wanted) < abs(SHARES[choice] - wanted):
            choice = option
    gain = SHARES[choice] * (2 * product - SHARES[choice] * energy)
    return choice if gain > price * SHARE_COST else 0


@kernel
def settle_loans(coder: RangeCoder, loans: Loans, stage: Stage, price: float) -> None:
    for channel in range(len(stage.per_step)):
        product, energy = loans.fits[channel, 0], loans.fits[channel, 1]
        choice = best_share(product, energy, price)
        share = SHARES[code_symbol(coder, loans.counters, 0, SHARE_BITS, choice)]
        for node in range(len(stage.past.loans) if share else 0):
            stage.nodes.details[node, channel] -= share * stage.past.loans[node, channel]
    loans.fits[:] = 0
