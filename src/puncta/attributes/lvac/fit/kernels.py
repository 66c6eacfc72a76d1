"""The heavy steps of a fit on a CPU, each with its derivatives. `operations` has them in torch."""

from typing import NamedTuple

import numpy as np

from puncta.attributes.lvac.networks import TURN, Head, outputs_at, phase_of, sine
from puncta.jit import inline, kernel
from puncta.nn.lanes import LANES, Floats, floats, floor, fma, sqrt
from puncta.nn.memory import get, put

HALF_TABLE, TABLE_KNEE = 24, 2.0
"""A prior is tabulated at the whole values of HALF_TABLE * u / (|u| + TABLE_KNEE)."""


class Spans(NamedTuple):
    """The synthesis transform, as the steps that each coefficient makes along the row of blocks."""

    edges: np.ndarray  # coefficient, and the left child's start, the right's start and its end
    rises: np.ndarray


@inline
def soft_round(value: Floats, width: float) -> tuple[Floats, Floats]:
    middle = floor(value) + 0.5
    rest = value - middle
    inverse = 1.0 / sqrt(fma(rest, rest, width * width))
    scale = inverse * np.sqrt(0.25 + width * width)
    return fma(rest, scale, middle), scale * inverse * inverse * (width * width)


@kernel
def soften(
    values: np.ndarray,
    noise: np.ndarray,
    sizes: tuple[float, float],
    results: np.ndarray,
    slopes: np.ndarray,
) -> None:
    width, spread = sizes
    for row in range(values.size // LANES):
        value, inner = soft_round(get(values, row), width)
        value, outer = soft_round(fma(get(noise, row), spread, value), width)
        put(results, row, value)
        put(slopes, row, inner * outer)


@kernel
def look_up_bits(
    values: np.ndarray, levels: np.ndarray, table: np.ndarray, slopes: np.ndarray, uses: np.ndarray
) -> None:
    """The bits are the table weighed by `uses`."""
    for row in range(len(values)):
        level = levels[row]
        for channel in range(values.shape[1]):
            value = values[row, channel]
            scale = np.float32(HALF_TABLE) / (abs(value) + np.float32(TABLE_KNEE))
            place = value * scale + np.float32(HALF_TABLE)
            entry = min(np.uint32(place), np.uint32(2 * HALF_TABLE - 1))
            part = place - np.float32(entry)
            rise = table[level, channel, entry + 1] - table[level, channel, entry]
            slopes[row, channel] = rise * scale * scale * np.float32(TABLE_KNEE / HALF_TABLE)
            uses[level, channel, entry] += np.float32(1) - part
            uses[level, channel, entry + 1] += part


@inline
def add_row(target: np.ndarray, row: int, source: np.ndarray, other: int, factor: float) -> None:
    if target.shape[1] == LANES:
        put(target, row, fma(get(source, other), factor, get(target, row)))
    else:
        for channel in range(target.shape[1]):
            target[row, channel] += source[other, channel] * factor


@inline
def accumulate(rows: np.ndarray) -> None:
    for row in range(1, len(rows)):
        add_row(rows, row, rows, row - 1, np.float32(1))


@kernel
def synthesise(spans: Spans, coefficients: np.ndarray, latents: np.ndarray) -> None:
    """`latents` starts as zeros, with a spare row at the end."""
    for row in range(len(spans.edges)):
        for edge in range(3):
            add_row(latents, spans.edges[row, edge], coefficients, row, spans.rises[row, edge])
    accumulate(latents)


@kernel
def synthesise_back(spans: Spans, sums: np.ndarray, gradients: np.ndarray) -> None:
    """`sums` starts as a row of zeros and then the latents' gradients."""
    accumulate(sums)
    for row in range(len(spans.edges)):
        for edge in range(3):
            add_row(gradients, row, sums, spans.edges[row, edge], -spans.rises[row, edge])


@inline
def add(array: np.ndarray, row: int, value: Floats, factor: float) -> None:
    put(array, row, fma(value, factor, get(array, row)))


@kernel
def squared_error(
    head: Head,
    drive: np.ndarray,
    points: tuple[np.ndarray, np.ndarray, np.ndarray],
    gradients: Head,
    pulls: np.ndarray,
) -> float:
    """Adds half the error's gradients to `gradients`, and writes the drive's to `pulls`."""
    (first, inside, truth), rows, total = points, drive.shape[1] // LANES, 0.0
    for block in range(len(drive)):
        for row in range(rows):
            put(pulls, block * rows + row, floats(0.0))
        for point in range(first[block], first[block + 1]):
            x, y, z = inside[point, 0], inside[point, 1], inside[point, 2]
            a, b, c = outputs_at(head, drive, block * rows, x, y, z)
            a, b, c = a - truth[point, 0], b - truth[point, 1], c - truth[point, 2]
            total += a * a + b * b + c * c
            for output, error in enumerate((a, b, c)):
                gradients.bias[output] += error
            for row in range(rows):
                phase, latent = phase_of(head, row, rows, x, y, z), get(drive, block * rows + row)
                pull = fma(get(head.output, rows + row), b, get(head.output, row) * a)
                pull = fma(get(head.output, 2 * rows + row), c, pull)
                if head.periodic:
                    wave = sine(phase)
                    hidden, turn = latent * wave, pull * latent * sine(phase + TURN / 4)
                    pull *= wave
                else:
                    active = latent + phase > 0.0
                    hidden, turn = (latent + phase) * active, pull * active
                    pull = turn
                add(pulls, block * rows + row, pull, 1.0)
                for output, error in enumerate((a, b, c)):
                    add(gradients.output, output * rows + row, hidden, error)
                for axis, coordinate in enumerate((x, y, z, np.float32(1))):
                    add(gradients.position, axis * rows + row, turn, coordinate)
    return total
