"""Code lengths in nats, from a net's outputs and the lesson that its coder kept.

The engine has the same gradients written out, for adapting online. A test holds the two together.
"""

from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, one_hot, softplus

from puncta.geometry import octree
from puncta.values import mixture as m

NEVER = -1e4


@cache
def terms_on(device: torch.device) -> tuple[Tensor, Tensor]:
    children, rows = torch.tensor(octree.TERMS, device=device).T
    return one_hot(children).float(), rows


def occupancy_loss(outputs: Tensor, lesson: Tensor) -> Tensor:
    children, rows = terms_on(outputs.device)
    logits = (outputs * lesson[:, rows]) @ children
    signs, weights = (lesson[:, row : row + 8] for row in (octree.SIGNS, octree.WEIGHTS))
    return (softplus(-2 * signs * logits) * weights).sum(1)


def value_loss(outputs: Tensor, lesson: Tensor, form: m.Form = m.PLAIN) -> Tensor:
    def row(index: int, copies: int = 1) -> Tensor:
        return lesson[:, index, None].expand(-1, copies)

    guess = (outputs[:, form.kernel :] * lesson[:, form.taps :]).sum(1, keepdim=True)
    guess = (guess * m.KERNEL_GAIN + row(m.MEAN)).expand(-1, m.ON_KERNEL)
    spreads = torch.cat(
        [row(m.SPREAD, m.ON_KERNEL), lesson[:, m.TREND_SPREAD : form.candidates : 2]], 1
    )
    shifts = outputs[:, form.shifts : form.kernel].clamp(-m.SHIFT_LIMIT, m.SHIFT_LIMIT)
    centres = torch.cat([guess, lesson[:, m.TREND : form.candidates : 2]], 1) + shifts * spreads
    log_scales = outputs[:, form.log_scales : form.shifts].clamp(
        -m.LOG_SCALE_LIMIT, m.LOG_SCALE_LIMIT
    )
    sharpness = 1 / (spreads * log_scales.exp() + m.SMALLEST_SCALE)
    distance = (row(m.TRUTH) - centres) * sharpness
    # Far out, the coder's escape costs only the logarithm of the distance.
    distance = torch.where(distance.abs() < 20, distance, distance.sign() * 20 + distance.asinh())
    inside_top, inside_bottom = 1 - row(m.AT_TOP), 1 - row(m.AT_BOTTOM)
    logistics = (
        logsigmoid(distance + sharpness / 2) * inside_top
        + logsigmoid(sharpness / 2 - distance) * inside_bottom
        + (-torch.expm1(-sharpness)).log() * inside_top * inside_bottom
    )
    spikes = (lesson[:, form.candidates : form.taps] != row(m.TRUTH)) * NEVER
    weights = outputs[:, m.LOGITS : form.log_scales].log_softmax(1)
    return -(weights + torch.cat([logistics, spikes], 1)).logsumexp(1)
