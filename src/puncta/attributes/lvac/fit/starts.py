"""The networks that fits and training start from. Their first three latents are a block's mean."""

from itertools import product

import numpy as np

from puncta.attributes.lvac.networks import (
    ARCHITECTURES,
    LATENTS,
    OUTPUTS,
    POSITION_ATTENTION,
)


def patterns() -> list[tuple[np.ndarray, float, int]]:
    """Plane waves from slow to fast, each with a phase and the output that it adds to."""
    vectors = [np.array(v) for v in product(range(-2, 3), repeat=3) if v > (0, 0, 0)]
    vectors.sort(key=lambda vector: int(vector @ vector))
    waves = [(vector, np.pi / 2 * (1 - vector.sum() % 2)) for vector in vectors]
    first = [(vector, phase, 0) for vector, phase in waves[: LATENTS - 3 * OUTPUTS]]
    return first + [(vector, phase, output) for output in (1, 2) for vector, phase in waves[:3]]


def free_weights(name: str) -> list[np.ndarray]:
    """Where training may move a weight. The others carry the means, which a fit starts from."""
    hidden, output = (np.ones(shape, np.bool_) for shape in ARCHITECTURES[name].shapes)
    units = OUTPUTS if name == POSITION_ATTENTION else 2 * OUTPUTS
    hidden[:units] = output[:, :units] = False
    if name != POSITION_ATTENTION:
        hidden[:, :OUTPUTS] = False
    return [hidden, output]


def designed_start(name: str, rng: np.random.Generator) -> list[np.ndarray]:
    hidden, output = (rng.normal(0, 0.01, free.shape) * free for free in free_weights(name))
    if name == POSITION_ATTENTION:
        hidden[:OUTPUTS, -1], output[:, :OUTPUTS] = np.pi / 2, np.eye(OUTPUTS)
        for unit, (vector, phase, target) in enumerate(patterns(), OUTPUTS):
            hidden[unit], output[target, unit] = [*(np.pi / 2 * vector), phase], 1
        return [hidden, output]
    # A pair relu(b + z) - relu(b - z) passes the latent z only where the plane b is positive.
    pairs, details = len(hidden) // 2, LATENTS - OUTPUTS
    for pair in range(pairs):
        sides = slice(2 * pair, 2 * pair + 2)
        if pair < OUTPUTS:
            latent, target, size = pair, pair, 1.0
        else:
            latent = OUTPUTS + (pair - OUTPUTS) % details
            vector, phase, target = patterns()[latent - OUTPUTS]
            side = 1 if (pair - OUTPUTS) // details % 2 else -1
            hidden[sides, LATENTS:] = [*(side * vector), rng.normal(0, 0.3) - phase / 3]
            size = (1 if phase else side) * details / (pairs - OUTPUTS)
        hidden[sides, latent], output[target, sides] = (1, -1), (size, -size)
    return [hidden, output]


def random_start(name: str, rng: np.random.Generator) -> list[np.ndarray]:
    """Glorot's uniform start, as in the paper."""
    shapes = ARCHITECTURES[name].shapes
    return [rng.uniform(-1, 1, shape) * (6 / sum(shape)) ** 0.5 for shape in shapes]


def principal_axes(values: np.ndarray) -> np.ndarray:
    """Rows of axes, the one of most detail first, and then the mean.

    They give every signal the look that generalised networks were trained on.
    """
    changes = np.diff(values.astype(np.float64), axis=0)
    axes = np.linalg.eigh(changes.T @ changes).eigenvectors.T[::-1]
    return np.vstack([axes, values.mean(axis=0, dtype=np.float64)]).astype(np.float32)
