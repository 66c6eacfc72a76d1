"""Levelwise stochastic training (section 2.6): each step draws a cloud, levels, a mode and λ."""

from collections.abc import Callable
from functools import partial

import numpy as np
from torch import Tensor

from puncta.geometry.unifhid.style import FINER_PRICE, GREATEST_PRICE, LEAST_PRICE, Mode, Style
from puncta.training.chance import happens, log_uniform
from puncta.training.sparse import TorchLayers
from puncta.training.unifhid.clouds import Clouds
from puncta.training.unifhid.levels import Walk
from puncta.training.unifhid.pieces import Pool, sparse_piece, surface_piece

FIRST_STAGE_PRICE = 2.0**-6
NODES = 800, 1500  # at the first lossy level
MOST_NODES = 4000  # at the third
SPARSE_POINTS = 2500
ERROR_SHARES = {1: (1.0,), 2: (0.3, 0.7), 3: (0.2, 0.4, 0.4)}
ENTROPY_WEIGHT, FINAL_ENTROPY_WEIGHT = 0.03, 0.12
POINT_PRICES = LEAST_PRICE, 0.1
COARSE_PRICE = 0.06  # the least in most coarse lessons, where a finer grid is the better buy
INTER_SHARE, SPARSE_INTER_SHARE = 0.6, 0.3
NO_MODE = Mode(0)


class Lessons:
    def __init__(self, clouds: Clouds, layers: TorchLayers) -> None:
        self.layers, self.pressure = layers, 0.0
        self.surfaces, self.sparse = Pool(clouds.surface), Pool(clouds.sparse)
        self.moving_surfaces = [Pool(partial(clouds.moving_surface, height=h)) for h in range(5)]
        self.moving_sweeps = Pool(clouds.moving_sweep)
        self.kinds: dict[Callable[[np.random.Generator], tuple[Tensor, Walk]], float] = {
            self.feature_coding: 0.66,
            self.octree_coding: 0.17,
            self.point_branch: 0.17,
        }

    def draw(self, rng: np.random.Generator) -> tuple[str, Tensor, Walk]:
        kind = list(self.kinds)[rng.choice(len(self.kinds), p=list(self.kinds.values()))]
        loss, walk = kind(rng)
        return f"{'inter' if walk.reference else 'intra'} {kind.__name__}", loss, walk

    def price(self, rng: np.random.Generator, least: float) -> float:
        return (
            FIRST_STAGE_PRICE if self.pressure < 1 else log_uniform(rng, least, GREATEST_PRICE / 2)
        )

    def walk(self, rng: np.random.Generator, height: int, nodes: float, guessed: int) -> Walk:
        """Two levels over the one that has about `nodes`, and `height` levels under it.

        A reference is as good as that of a frame with so many `guessed` levels.
        """
        pool = self.moving_surfaces[guessed] if happens(rng, INTER_SHARE) else self.surfaces
        piece = surface_piece(rng, pool.pick(rng), height, nodes)
        return Walk(self.layers, piece, piece.tree.depth - height - 2, self.pressure)

    def exact_levels(self, walk: Walk, count: int, mode: Mode = NO_MODE) -> Tensor | float:
        bits: Tensor | float = 0.0
        for _ in range(count):
            bits = bits + walk.exact(Style(Mode.EXACT | Mode.DEEP | mode))
            walk.descend(walk.masks)
        return bits

    def lossy_levels(
        self, rng: np.random.Generator, walk: Walk, styles: list[Style], height: int
    ) -> Tensor:
        """In the squared cells of the first level's children, where a bit costs its λ."""
        loss, share, nodes = self.layers.tensor(np.zeros((), np.float32)), 1.0, len(walk.nodes)
        for below, style in enumerate(styles):
            is_final = below == height - 1
            style = style._replace(
                mode=style.mode | Mode.FINAL * is_final | Mode.GUESSED * (below > 0)
            )
            surplus = rng.uniform(0.95, 1.1) if is_final else rng.uniform(1, 1.3)
            bits, entropy, error = walk.lossy(style, surplus)
            own = ERROR_SHARES[len(styles)][below] * error + (style.price or 0) * bits
            own += entropy * (ENTROPY_WEIGHT * 2**below + FINAL_ENTROPY_WEIGHT * is_final)
            loss = loss + own / FINER_PRICE**below / share
            walk.sums[f"error {below}"] = error.item() / FINER_PRICE**below / share / nodes
            if below < len(styles) - 1:
                children = int(np.bitwise_count(walk.masks).sum())
                if below and children > MOST_NODES:
                    walk.masks[~half_space(rng, walk, share := MOST_NODES / children)] = 0
                if not walk.masks.any():
                    break
                walk.descend(walk.masks)
        walk.sums["bits"] /= nodes
        return loss

    def feature_coding(self, rng: np.random.Generator) -> tuple[Tensor, Walk]:
        height = int(rng.choice([1, 2, 3, 4], p=[0.08, 0.2, 0.27, 0.45]))
        walk = self.walk(rng, height, rng.uniform(*NODES) * (3 if height == 1 else 1), height)
        is_cheap = height < 3 or happens(rng, 0.3 if walk.reference else 0.1)
        price = self.price(rng, LEAST_PRICE if is_cheap else COARSE_PRICE)
        price *= 2 if walk.reference and happens(rng, 0.3) else 1
        bits, finer = self.exact_levels(walk, 2), FINER_PRICE * price
        styles = [Style(Mode.DEEP, price), Style(NO_MODE), Style(NO_MODE)]
        if finer <= GREATEST_PRICE and happens(rng, 0.6):
            styles[1] = Style(Mode.DEEP, finer)
        elif happens(rng, 0.25 if walk.reference else 0.15):
            styles[0] = Style(Mode.DEEP)
        return price * bits / 3 + self.lossy_levels(rng, walk, styles[:height], height), walk

    def octree_coding(self, rng: np.random.Generator) -> tuple[Tensor, Walk]:
        height = int(rng.choice([1, 2, 3], p=[0.45, 0.3, 0.25]))
        guessed = 0 if happens(rng, 0.3) else height - 1
        walk = self.walk(rng, height, 4 * rng.uniform(*NODES), guessed)
        bits = self.exact_levels(walk, 2)
        mode = Mode.EXACT | Mode.DEEP | Mode.FINAL * (height == 1)
        return bits + walk.exact(Style(mode, GREATEST_PRICE if happens(rng, 0.1) else None)), walk

    def point_branch(self, rng: np.random.Generator) -> tuple[Tensor, Walk]:
        pool = self.moving_sweeps if happens(rng, SPARSE_INTER_SHARE) else self.sparse
        piece, leaves = sparse_piece(rng, pool.pick(rng), SPARSE_POINTS)
        # Offsets are worth few bits, so these latents are the first to die under the full price.
        pressure = self.pressure * rng.choice([0.3, 1])
        walk = Walk(self.layers, piece, piece.tree.depth - 3, pressure)
        bits, price = self.exact_levels(walk, 3, Mode.SPARSE), log_uniform(rng, *POINT_PRICES)
        style = Style(Mode.SPARSE | Mode.DEEP | Mode.POINTS, price if happens(rng, 0.5) else None)
        latent_bits, error = walk.points(style, leaves)
        walk.sums["error 0"], walk.sums["bits"] = (
            error.item() / len(walk.nodes),
            latent_bits.item() / len(walk.nodes),
        )
        return 0.05 * bits + error + price * latent_bits, walk


def half_space(rng: np.random.Generator, walk: Walk, share: float) -> np.ndarray:
    """About that share of the nodes, on one side of a plane."""
    heights = walk.nodes.level.cells[rng.integers(3)] * rng.choice([-1, 1])
    return heights <= np.quantile(heights, share)
