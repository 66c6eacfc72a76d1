"""The paper's modules, written once for the engine and for training. All levels share them."""

from collections.abc import Callable
from typing import NamedTuple

from puncta.geometry.neighbourhood import AROUND, CORNERS
from puncta.geometry.unifhid.nodes import NEARBY_INPUTS, SURROUNDING_INPUTS, Nodes
from puncta.geometry.unifhid.pulls import PULL_INPUTS, pulls_of
from puncta.geometry.unifhid.source import LEAVES, Leaves, View
from puncta.geometry.unifhid.style import Mode, Style
from puncta.nn.lanes import LANES
from puncta.nn.sparse import Features, Layers, Shape

WIDTH, NARROW = 64, LANES
LATENTS = 4
OFFSETS = 4  # the k of the point branch
ANCESTRAL, ENCODER, DECODER = ("near", "far"), ("ce0", "ce1"), ("cd", "fs0", "fs1")


def dense(inputs: int, outputs: int) -> Shape:
    return Shape(1, inputs, outputs)


SHAPES = {
    "se0": dense(LANES, WIDTH),
    "se1": dense(WIDTH, NARROW),
    "surroundings": dense(SURROUNDING_INPUTS, WIDTH),
    "nearby": dense(NEARBY_INPUTS, WIDTH),
    "inherit": Shape(len(CORNERS), WIDTH, WIDTH),
    "mix": dense(WIDTH, WIDTH),
    "fa": dense(LANES, NARROW),
    "fi": Shape(len(AROUND), NARROW, NARROW),
    "fi_merge": dense(NARROW, WIDTH),
    "fi_ways": dense(LANES, WIDTH),
    "pg_merge": dense(NARROW, WIDTH),
    "pg_pulls": dense(PULL_INPUTS, WIDTH),
    "me": dense(PULL_INPUTS, WIDTH),
    "pfa0": dense(LANES, NARROW),
    "pfa1": dense(NARROW, NARROW),
    "pfa2": dense(NARROW, WIDTH),
    "ce_context": dense(WIDTH, WIDTH),
    "latents_out": dense(WIDTH, LANES),
    "odds0": dense(WIDTH, WIDTH),
    "odds1": dense(WIDTH, 3 * LANES),
    "latents_in": dense(LANES, WIDTH),
    "fr0": dense(WIDTH, WIDTH),
    "fr1": dense(WIDTH, LANES),
    "pfs0": dense(WIDTH, OFFSETS * NARROW),
    "pfs1": dense(NARROW, LANES),
}
for block in (*ANCESTRAL, *ENCODER, *DECODER):
    SHAPES[f"{block}_in"] = SHAPES[f"{block}_gate"] = dense(WIDTH, NARROW)
    SHAPES[f"{block}_a"] = SHAPES[f"{block}_b"] = Shape(len(AROUND), NARROW, NARROW)
    SHAPES[f"{block}_out"] = dense(NARROW, WIDTH)
for place in (*ANCESTRAL, *ENCODER, *DECODER, "prior", "latents", "result"):
    SHAPES[f"{place}_aa"] = dense(NARROW, 2 * WIDTH)


class Stage(NamedTuple):
    """The model at one level, in one style."""

    layers: Layers
    nodes: Nodes
    style: Style
    style_features: Features
    reference: View | None

    @classmethod
    def of(cls, layers: Layers, nodes: Nodes, style: Style, reference: View | None) -> "Stage":
        """Style encoding (SE, section 2.5)."""
        style = style._replace(mode=style.mode | Mode.INTER * bool(reference))
        encoded = layers("se1", layers("se0", style.embedding()), rectified=True)
        return cls(layers, nodes, style, encoded, reference)

    def adaptive_affine(self, place: str, features: Features) -> Features:
        """AA, section 2.5."""
        return self.layers.normalised(features, self.layers(f"{place}_aa", self.style_features))

    def aggregate(self, blocks: tuple[str, ...], features: Features) -> Features:
        """Residual blocks of two convolutions, gated by the node's own features."""
        layers, table = self.layers, self.nodes.table
        for block in blocks:
            styled = self.adaptive_affine(block, features)
            gate, mixed = layers(f"{block}_gate", styled), layers(f"{block}_in", styled)
            del styled
            mixed = layers(f"{block}_b", layers(f"{block}_a", mixed, table), table, rectified=True)
            features = layers(f"{block}_out", mixed * gate, onto=features)
        return features

    def ancestral_features(self, parents: Features | None) -> Features:
        """All that the decoder knows before this level's features.

        With a `reference`, this is the predictor generator (PG, section 2.4).
        """
        is_deep = Mode.DEEP in self.style.mode

        def embedded(layers: Layers, rows: slice) -> Features:
            seen = layers("surroundings", self.nodes.surroundings(rows))
            if Mode.SPARSE in self.style.mode:
                seen = layers("nearby", self.nodes.nearby(rows), onto=seen)
            own = layers("mix", seen, rectified=True)
            if self.reference:
                own = layers("pg_pulls", pulls_of(self.reference, rows, is_deep), onto=own)
            if parents is None:
                return own
            return layers("inherit", parents, self.nodes.parent_table(rows), onto=own)

        features = self.layers.by_rows(embedded, len(self.nodes))
        if self.reference and is_deep:
            features = self.feature_analysis(self.reference, "pg_merge", features)
        return self.aggregate(ANCESTRAL if is_deep else ANCESTRAL[:1], features)

    def feature_analysis(self, cloud: View, merge: str, onto: Features) -> Features:
        """FA on a cloud's own nodes, then FI (section 2.2) or pruning to the decoded ones."""
        layers = self.layers
        moved = layers("fi", layers("fa", cloud.centres()), cloud.table(), rectified=True)
        return layers(merge, moved, rectified=True, onto=onto)

    def motion_estimation(self, truth: View, reference: View, onto: Features) -> Features:
        """ME, section 2.4: how the truth differs from the reference, for the latents to code."""

        def estimated(layers: Layers, rows: slice) -> Features:
            return layers("me", pulls_of(truth, rows, True) - pulls_of(reference, rows, True))

        return onto + self.layers.by_rows(estimated, len(self.nodes))

    def point_feature_analysis(self, leaves: Leaves) -> Features:
        """PFA, section 2.3: a PointNet over each node's own points."""

        def analysed(layers: Layers, rows: slice) -> Features:
            each = layers("pfa1", layers("pfa0", leaves.inputs(rows)), rectified=True)
            return layers("pfa2", layers.pooled(each, LEAVES))

        return self.layers.by_rows(analysed, len(self.nodes))

    def prior(self, ancestral: Features) -> Features:
        return self.adaptive_affine("prior", ancestral)

    def conditional_encoder(self, truth: View | Leaves, prior: Features) -> Features:
        """CE: the latents in steps, before rounding. The first `LATENTS` channels are coded."""
        if isinstance(truth, Leaves):
            analysed = self.point_feature_analysis(truth)
        else:
            analysed = self.feature_analysis(truth, "fi_merge", self.layers("fi_ways", truth.ways))
            if self.reference:
                analysed = self.motion_estimation(truth, self.reference, analysed)
        features = self.aggregate(ENCODER, self.layers("ce_context", prior, onto=analysed))
        latents = self.layers("latents_out", self.adaptive_affine("latents", features))
        return latents / self.style.step

    def latent_odds(self, prior: Features) -> Features:
        """For the entropy bottleneck: logits, their slopes, and scales that only training uses."""
        return self.layers("odds1", self.layers("odds0", prior), rectified=True)

    def synthesis(self, ancestral: Features, latents: Features | None) -> Features:
        """The conditional decoder (CD) and feature synthesis (FS). It uses `ancestral` up."""
        if latents is not None:
            ancestral = self.layers("latents_in", latents * self.style.step, onto=ancestral)
        features = self.aggregate(DECODER if Mode.DEEP in self.style.mode else (), ancestral)
        return self.adaptive_affine("result", features)

    def features(self, parents: Features | None, bottleneck: "Bottleneck") -> Features:
        """Conditional feature coding (CFC), which sends nothing in a style with no price."""
        ancestral = self.ancestral_features(parents)
        latents = bottleneck(self, self.prior(ancestral)) if self.style.price else None
        return self.synthesis(ancestral, latents)

    def child_guesses(self, features: Features) -> Features:
        """For FR: each child's logit, then its way to the surface along x, y and z."""

        def guessed(layers: Layers, rows: slice) -> Features:
            return layers("fr1", layers("fr0", features[rows]), rectified=True)

        return self.layers.by_rows(guessed, len(self.nodes))

    def point_offsets(self, features: Features) -> Features:
        """PFS and the k-offset estimator (section 2.3): node, offset, axis."""

        def estimated(layers: Layers, rows: slice) -> Features:
            each = layers("pfs0", features[rows]).reshape(-1, NARROW)
            return layers("pfs1", each, rectified=True).reshape(-1, OFFSETS, LANES)[:, :, :3]

        return self.layers.by_rows(estimated, len(self.nodes))


Bottleneck = Callable[[Stage, Features], Features]
"""Gives the rounded latents from the prior: by encoding, by decoding or in training."""
