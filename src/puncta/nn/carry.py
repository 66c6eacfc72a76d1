"""Lets a coder go on with the net that it adapted to the frame before."""

from typing import NamedTuple

import numpy as np

from puncta.nn.models import Weights
from puncta.nn.net import LESSONS, Net, Schedule, new_net

OLDEST = 8  # in half-lives: steps get no smaller than at this age, so a net can follow a change
RETURN = np.float32(1 / 128)  # of the way back to its start, each frame, so that it cannot drift
STATE = "clock", "gradients", "covariances", "inverses", "variances"


class Adapted(NamedTuple):
    """For `Chunk.learnt`: a net that has finished its frame, and the weights it was made from."""

    start: Weights
    net: Net


def comes_from(earlier: Adapted, weights: Weights) -> bool:
    ours, theirs = ((*each.layers, each.schedule) for each in (weights, earlier.start))
    return len(ours) == len(theirs) and all(map(np.array_equal, ours, theirs))


def resumed_net(
    weights: Weights, most_inputs: int, outputs: tuple[int, ...], earlier: object
) -> Net:
    """As `new_net`. If `earlier` is `Adapted` from the same weights, it goes on from a copy."""
    net = new_net(weights, most_inputs, outputs)
    if not (isinstance(earlier, Adapted) and comes_from(earlier, weights)):
        return net
    if not all(np.isfinite(getattr(earlier.net, name)).all() for name in ("weights", *STATE)):
        return net
    net.weights[:] = earlier.net.weights + (net.weights - earlier.net.weights) * RETURN
    for name in STATE:
        getattr(net, name)[:] = getattr(earlier.net, name)
    steps = max(OLDEST * int(net.schedule[Schedule.HALF_LIFE]), 1)
    net.clock[LESSONS] = min(
        int(net.clock[LESSONS]), steps * int(net.schedule[Schedule.STEP_EVERY])
    )
    return net


def take_over(net: Net, earlier: object) -> None:
    """Give a new `net` what `earlier` learnt, if it was trained from that one with more inputs."""
    if not isinstance(earlier, Adapted) or not np.isfinite(earlier.net.weights).all():
        return
    widths, narrower = net.widths, earlier.net.widths
    if not (np.array_equal(widths[1:], narrower[1:]) and widths[0] > narrower[0]):
        return
    start = np.concatenate([layer.ravel() for layer in earlier.start.layers])
    learnt = earlier.net.weights - start
    first, rest = np.split(learnt, [narrower[0] * widths[1]])
    own, first = (
        net.weights[: widths[0] * widths[1]].reshape(widths[1], -1),
        first.reshape(widths[1], -1),
    )
    own[:, : narrower[0] - 1] += first[:, :-1]
    own[:, -1] += first[:, -1]
    net.weights[own.size :] += rest
