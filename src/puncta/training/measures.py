"""Generated fields other than colour, so that the value nets meet more than 8-bit pictures."""

import numpy as np

from puncta.training.chance import happens, log_uniform, waves


def rough_field(rng: np.random.Generator, positions: np.ndarray) -> np.ndarray:
    """Waves of three lengths, and noise whose strength varies from place to place."""
    extent = float(np.ptp(positions, axis=0).max()) + 1e-9
    wavelength, fall = extent * log_uniform(rng, 0.02, 1), rng.uniform(0.1, 0.7)
    field = sum(fall**octave * waves(rng, positions, wavelength / 3**octave) for octave in range(3))
    noise = rng.standard_t(rng.uniform(2.5, 12), len(positions))
    strength = np.exp(rng.uniform(0, 1.2) * waves(rng, positions, wavelength))
    return field + log_uniform(rng, 0.002, 2) * noise * strength


def measures(rng: np.random.Generator, positions: np.ndarray) -> dict[str, np.ndarray]:
    """Three or four related fields of one kind."""
    positions = (positions - positions.mean(0)).astype(np.float32)
    fields = np.array([rough_field(rng, positions) for _ in range(rng.integers(3, 5))])
    fields[1:] = (
        fields[1:] * log_uniform(rng, 0.1, 2) + rng.normal(size=(len(fields) - 1, 1)) * fields[0]
    )
    kind = rng.choice(["unit", "label", "codebook", "count", "float"])
    if kind == "unit":
        columns = (fields / np.linalg.norm(fields, axis=0)).astype(np.float32)
    elif kind == "label":
        classes = rng.permutation(256).astype(np.uint8)
        columns = classes[np.floor(fields * log_uniform(rng, 0.2, 4)).astype(int) % 256]
    elif kind == "codebook":
        edges = np.sort(rng.choice(fields.ravel(), int(log_uniform(rng, 16, 256))))
        columns = np.searchsorted(edges, fields).astype(np.uint16)
    elif kind == "count":
        counts = (fields + rng.uniform(0, 4)) * log_uniform(rng, 1, 5000)
        columns = counts.clip(0, 65535).astype(np.uint16)
    else:
        columns = (np.exp(fields.clip(-9, 9)) if happens(rng, 0.4) else fields).astype(np.float32)
    return {f"measure{number}": column for number, column in enumerate(columns)}
