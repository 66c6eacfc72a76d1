"""A cloud seen at several scales: where its surface lies, how it faces and how bright it is."""

from typing import NamedTuple, Self

import numpy as np

from puncta.geometry.cell_index import index_of, part_of, row_of
from puncta.geometry.motion.lattice import OUTSIDE, TICK_BITS, Box, codes_at
from puncta.jit import inline, kernel
from puncta.values.morton import stable_order

MASS, PLACE, LUMA, SUMS = 0, 1, 4, 5
"""The columns of a cell's sums."""


class Cells(NamedTuple):
    """One scale of a cloud. Lengths are in units, from the corner of its box."""

    side: int
    codes: np.ndarray
    sums: np.ndarray
    lookup: np.ndarray

    @classmethod
    def of(cls, ticks: np.ndarray, lumas: np.ndarray, scale: int) -> Self:
        codes = codes_at(ticks, scale)
        if (is_outside := ticks[0] == OUTSIDE).any():
            rows = np.flatnonzero(~is_outside)
            order = rows[stable_order(codes[rows])]
        else:
            order = stable_order(codes)
        cells, sums = np.empty(len(order), np.int64), np.zeros((len(order), SUMS))
        count = sum_points(codes, order, ticks, lumas, (cells, sums))
        return cls(1 << scale, cells[:count], sums[:count], index_of(cells[:count]))

    def coarser(self) -> "Cells":
        cells, sums = np.empty_like(self.codes), np.zeros(self.sums.shape)
        count = sum_cells(self.codes, self.sums, (cells, sums))
        return Cells(2 * self.side, cells[:count], sums[:count], index_of(cells[:count]))

    def windows(self, places: np.ndarray) -> np.ndarray:
        """Rows of the mass near each place, the offset of its middle, and its mean luma."""
        found = np.zeros((SUMS, places.shape[1]), np.float32)
        look_through_windows(self, np.ascontiguousarray(places, np.float64), found)
        return found


@kernel
def sum_points(
    codes: np.ndarray,
    order: np.ndarray,
    ticks: np.ndarray,
    lumas: np.ndarray,
    result: tuple[np.ndarray, np.ndarray],
) -> int:
    (cells, sums), cell, last = result, -1, -1
    for point in order:
        cell += codes[point] != last
        cells[cell] = last = codes[point]
        sums[cell, MASS] += 1
        sums[cell, LUMA] += lumas[point]
        for axis in range(3):
            sums[cell, PLACE + axis] += ticks[axis, point] * (1 / (1 << TICK_BITS))
    return cell + 1


@kernel
def sum_cells(codes: np.ndarray, parts: np.ndarray, result: tuple[np.ndarray, np.ndarray]) -> int:
    (cells, sums), cell, last = result, -1, -1
    for part in range(len(codes)):
        cell += codes[part] >> 3 != last
        cells[cell] = last = codes[part] >> 3
        for column in range(SUMS):
            sums[cell, column] += parts[part, column]
    return cell + 1


@inline
def straddle(place: float, side: int, axis: int) -> tuple[int, int, float]:
    """The two cells whose middles lie on either side of a place, and the second one's share."""
    place = min(max(place / side - 0.5, -2.0), 2.0**20 + 1)
    first = np.floor(place)
    return part_of(int(first), axis), part_of(int(first) + 1, axis), place - first


@kernel
def look_through_windows(cells: Cells, places: np.ndarray, found: np.ndarray) -> None:
    sums = cells.sums
    for point in range(places.shape[1]):
        x0, x1, u = straddle(places[0, point], cells.side, 0)
        y0, y1, v = straddle(places[1, point], cells.side, 1)
        z0, z1, w = straddle(places[2, point], cells.side, 2)
        mass = x = y = z = luma = 0.0
        for a, along_x in (x0, 1 - u), (x1, u):
            for b, along_y in (y0, 1 - v), (y1, v):
                for c, along_z in (z0, 1 - w), (z1, w):
                    row = row_of(cells.lookup, a | b | c)
                    weight, row = along_x * along_y * along_z * (row >= 0), max(row, 0)
                    mass, luma = mass + weight * sums[row, MASS], luma + weight * sums[row, LUMA]
                    x += weight * sums[row, PLACE]
                    y += weight * sums[row, PLACE + 1]
                    z += weight * sums[row, PLACE + 2]
        if mass > 0:
            found[MASS, point], found[LUMA, point] = mass, luma / mass
            for axis, total in enumerate((x, y, z)):
                found[PLACE + axis, point] = total / mass - places[axis, point]


@inline
def spline(place: float, step: int) -> float:
    """The quadratic B-spline weight of the cell `step` away, for a place across its own."""
    return 0.5 + place * (1 - place) if step == 0 else 0.5 * (place if step > 0 else 1 - place) ** 2


@kernel
def take_moments(cells: Cells, places: np.ndarray, moments: np.ndarray) -> None:
    """The covariance of x, y, z and luma around each place, as rows of its lower triangle."""
    sums = cells.sums
    for point in range(places.shape[1]):
        px, py, pz = places[0, point], places[1, point], places[2, point]
        u, v, w = px / cells.side, py / cells.side, pz / cells.side
        mass = sx = sy = sz = sl = xx = xy = yy = xz = yz = zz = xl = yl = zl = 0.0
        for i in range(-1, 2):
            a, along_x = part_of(int(u) + i, 0), spline(u - int(u), i)
            for j in range(-1, 2):
                b, along_y = a | part_of(int(v) + j, 1), along_x * spline(v - int(v), j)
                for k in range(-1, 2):
                    row = row_of(cells.lookup, b | part_of(int(w) + k, 2))
                    if row < 0:
                        continue
                    m, each = along_y * spline(w - int(w), k) * sums[row, MASS], 1 / sums[row, MASS]
                    x, y = sums[row, PLACE] * each - px, sums[row, PLACE + 1] * each - py
                    z, luma = sums[row, PLACE + 2] * each - pz, sums[row, LUMA] * each
                    mass, sl = mass + m, sl + m * luma
                    sx, sy, sz = sx + m * x, sy + m * y, sz + m * z
                    xx, xy, yy = xx + m * x * x, xy + m * x * y, yy + m * y * y
                    xz, yz, zz = xz + m * x * z, yz + m * y * z, zz + m * z * z
                    xl, yl, zl = xl + m * x * luma, yl + m * y * luma, zl + m * z * luma
        products = xx, xy, yy, xz, yz, zz, xl, yl, zl
        means = sx * sx, sx * sy, sy * sy, sx * sz, sy * sz, sz * sz, sx * sl, sy * sl, sz * sl
        for term in range(len(products)):
            moments[term, point] = (products[term] - means[term] / mass) / mass


def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of vectors that are the columns of three rows."""
    return np.einsum("an,an->n", first, second)


def times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("abn,bn->an", matrices, vectors)


def facing(cells: Cells, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The normals at places in occupied cells, and the slopes of luma along the surface."""
    moments = np.empty((9, places.shape[1]), np.float32)
    take_moments(cells, places, moments)
    moments /= cells.side**2
    moments[[0, 2, 5]] += 0.004  # so that a lone cell has an inverse too
    xx, xy, yy, xz, yz, zz = moments[:6]
    a, b, c = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
    diagonal = np.array([yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy])
    inverse = np.array([[diagonal[0], a, b], [a, diagonal[1], c], [b, c, diagonal[2]]])
    inverse /= xx * diagonal[0] + xy * a + xz * b
    normals = (diagonal.argmax(axis=0) == np.arange(3)[:, None]).astype(np.float32)
    for _ in range(3):  # the inverse stretches most along the normal
        normals = times(inverse, normals)
    normals /= np.sqrt(dot(normals, normals))
    slopes = times(inverse, moments[6:])
    return normals, slopes - normals * dot(normals, slopes)


class Patches(NamedTuple):
    """A sample of one scale's cells."""

    places: np.ndarray
    masses: np.ndarray  # the points that each stands for
    lumas: np.ndarray
    normals: np.ndarray
    slopes: np.ndarray


class Surface:
    def __init__(self, box: Box, places: np.ndarray, lumas: np.ndarray | None, finest: int) -> None:
        self.box, self.finest, self.is_coloured = box, finest, lumas is not None
        lumas = np.zeros(places.shape[1], np.float32) if lumas is None else lumas
        self.scales = {finest: Cells.of(box.ticks(places), lumas, finest)}

    @property
    def mass(self) -> float:
        return float(self[self.finest + 2].sums[:, MASS].sum())

    def weigh_as(self, other: "Surface") -> None:
        """Give it the other's mass to an area, as a lossy frame may have far fewer points."""
        own, theirs = (each.mass / len(each[self.finest + 2].codes) for each in (self, other))
        for cells in self.scales.values():
            cells.sums[:] *= theirs / own

    def __getitem__(self, scale: int) -> Cells:
        if scale not in self.scales:
            self.scales[scale] = self[scale - 1].coarser()
        return self.scales[scale]

    def patches(self, scale: int, most: int) -> Patches:
        """If there are more than `most` cells, the fuller ones are likelier to be taken."""
        cells = self[scale]
        sums, masses = cells.sums, cells.sums[:, MASS]
        if len(sums) > most:
            each = (totals := np.cumsum(masses))[-1] / most
            counts = np.diff((totals / each).astype(np.int64), prepend=0)
            rows = np.flatnonzero(counts)
            sums, masses = sums.take(rows, axis=0), counts[rows] * each
        means = np.ascontiguousarray(sums.T) / sums[:, MASS]
        places = means[PLACE : PLACE + 3]
        return Patches(places, masses.astype(np.float32), means[LUMA], *facing(cells, places))
