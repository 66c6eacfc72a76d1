"""The encoders' linear fits. Long sums avoid BLAS, whose last bits depend on its thread count."""

import numpy as np


def fitted(
    effects: np.ndarray, misses: np.ndarray, weights: np.ndarray | float, damping: float
) -> np.ndarray:
    """The mix of the rows of `effects` that best makes up the `misses`."""
    weighted = effects * weights
    normal = np.einsum("an,bn->ab", weighted, effects) + damping * np.eye(len(effects))
    return np.linalg.solve(normal, np.einsum("an,n->a", weighted, misses))
