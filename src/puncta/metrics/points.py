"""A cloud made ready for measuring: finite positions, each once."""

import numpy as np

from puncta.cloud import Cloud
from puncta.errors import SettingsError
from puncta.geometry.matching import group_means
from puncta.metrics.fields import colour_of, normals_of, reflectance_of


class Points:
    """Points at one position are merged. Integer attributes take the truncated mean, as MPEG's."""

    def __init__(self, cloud: Cloud, role: str) -> None:
        if not cloud.has_positions:
            raise SettingsError(
                f"the clouds have no field in common to match points by: the {role} lacks "
                "x, y and z, and has " + ", ".join(cloud.fields)
            )
        positions = cloud.positions.astype(np.float64)
        self._order = _finite_in_order(positions)
        if not len(self._order):
            raise SettingsError(f"the {role} has no point with a finite position")
        positions = positions.take(self._order, axis=0)
        changes = positions[1:] != positions[:-1]
        is_first = np.append(True, changes[:, 0] | changes[:, 1] | changes[:, 2])
        self._groups = np.cumsum(is_first) - 1
        self.positions = positions.compress(is_first, axis=0)
        self.colour = self._merged(colour_of(cloud))
        self.reflectance = self._merged(reflectance_of(cloud))
        normals = normals_of(cloud)
        if normals is not None:
            normals = normals.take(self._order[is_first], axis=0).astype(np.float64)
        self.normals = normals

    def __len__(self) -> int:
        return len(self.positions)

    def _merged(self, values: np.ndarray | None) -> np.ndarray | None:
        if values is None:
            return None
        if len(self._order) == len(self):
            return values.take(self._order, axis=0)
        return group_means(values, self._order, self._groups, len(self)).astype(values.dtype)


def _finite_in_order(positions: np.ndarray) -> np.ndarray:
    """The indices of the finite positions, by x, then y, then z."""
    x, y, z = positions.T
    finite = np.flatnonzero(np.isfinite(x) & np.isfinite(y) & np.isfinite(z))
    return finite[np.lexsort((z[finite], y[finite], x[finite]))]
