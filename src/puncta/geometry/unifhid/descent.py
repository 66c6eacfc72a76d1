"""The one walk down a tree, level by level, that both encodes and decodes."""

import copy

import numpy as np

from puncta.geometry.hints import CHILDREN, FEATURES, HINT_INPUTS, Hints
from puncta.geometry.octree import INPUTS, TERMS, LevelCoder
from puncta.geometry.past import NO_PAST, Past
from puncta.geometry.unifhid.bottleneck import LARGEST, code_latents, new_trace
from puncta.geometry.unifhid.modules import LATENTS, SHAPES, Stage
from puncta.geometry.unifhid.nodes import Nodes
from puncta.geometry.unifhid.source import Leaves, Tree, View
from puncta.geometry.unifhid.style import GREATEST_PRICE, Mode, Style
from puncta.nn.carry import Adapted
from puncta.nn.lanes import LANES
from puncta.nn.models import Models
from puncta.nn.net import check
from puncta.nn.sparse import ExactLayers, Features, matrices_of
from puncta.stream.range_coder import RangeCoder, code_choice, with_room
from puncta.workers import Workers

BACKBONE, HEAD = "unifhid", "unifhid-octree"
LEAST_HINTS = FEATURES + CHILDREN


class Descent:
    """An encoder has the true `tree`. Without `workers`, all runs on the caller's thread."""

    def __init__(
        self,
        coder: RangeCoder,
        models: Models,
        workers: Workers | None,
        origin: np.ndarray | None,
        tree: Tree | None,
        reference: Tree | None = None,
        past: Past = NO_PAST,
    ) -> None:
        self.coder, self.nodes = coder, Nodes.root(origin)
        self.layers = ExactLayers(matrices_of(models[BACKBONE], SHAPES), workers)
        self.octree = LevelCoder(models[HEAD], INPUTS + HINT_INPUTS, past.recall(HEAD))
        check(models[HEAD], range(INPUTS + LEAST_HINTS, INPUTS + HINT_INPUTS + 1), (len(TERMS),))
        self.past = past
        self.view = tree and View.from_root(tree)
        self.reference = reference and View.from_root(reference)
        self.features: Features = None

    def fork(self) -> "Descent":
        """A copy in which to try coding this level another way."""
        fork = copy.copy(self)
        fork.coder, fork.octree = copy.deepcopy((self.coder, self.octree))
        fork.nodes = self.nodes.uncoded()
        return fork

    def enter(self, style: Style, leaves: Leaves | None = None) -> Stage:
        """Find this level's features, and code its latents if the style has any."""

        def bottleneck(stage: Stage, prior: np.ndarray) -> np.ndarray:
            latents = np.zeros((len(prior), LANES), np.float32)
            if truth := leaves or self.view:
                exact = stage.conditional_encoder(truth, prior)[:, :LATENTS]
                latents[:, :LATENTS] = np.nan_to_num(np.rint(exact)).clip(-LARGEST, LARGEST)
            odds = stage.latent_odds(prior)
            self.coder = code_latents(self.coder, odds, self.nodes.table, latents, new_trace())
            return latents

        stage = Stage.of(self.layers, self.nodes, style, self.reference)
        self.features = stage.features(self.features, bottleneck)
        return stage

    def guesses(self, style: Style) -> np.ndarray:
        return self.enter(style).child_guesses(self.features)

    def code_children(self, height: int, masks: np.ndarray, has_features: bool = False) -> None:
        """Feature-assisted octree coding. Decoding fills in `masks`, and encoding reads them."""
        kind = Mode.FINAL * (not height) if self.nodes.origin is None else Mode.SPARSE
        style = Style(Mode.EXACT | Mode.DEEP | kind, GREATEST_PRICE if has_features else None)
        guesses, level = self.guesses(style), self.nodes.level
        hints = Hints.of(level, self.features, guesses)
        self.coder = self.octree.code(self.coder, level, height, masks, hints)

    def leave_head(self) -> None:
        """For the next frame to go on with."""
        self.past.leave(HEAD, Adapted(self.octree.weights, self.octree.net))

    def code_choice(self, count: int, value: int) -> int:
        self.coder = with_room(self.coder, 1)
        return int(code_choice(self.coder, count, value))

    def descend(self, masks: np.ndarray) -> None:
        self.nodes = self.nodes.children(masks)
        self.view = self.view and self.view.below(self.nodes.level.homes)
        self.reference = self.reference and self.reference.below(self.nodes.level.homes)
