"""Meets a rate over a whole sequence, with the same qualities in every frame.

A long one is tried on a few short stretches first, so that it is coded whole only about twice.
"""

from collections.abc import Sequence
from functools import partial
from typing import BinaryIO

import numpy as np

from puncta.codec.frame_encoder import Added, Frame
from puncta.codec.loss import Loss
from puncta.codec.pipeline import Pipeline
from puncta.codec.rate import Plan, Rate
from puncta.codec.sequence_encoder import coded_groups, naming, opening_for, write_frames
from puncta.codec.settings import Settings
from puncta.codec.tile_coder import Link, TileCoder
from puncta.stream.envelope import size_of

STRETCHES, STRETCH_FRAMES = 3, 4
FEWEST_SAMPLED = 2 * STRETCHES * STRETCH_FRAMES


class SequenceRate:
    def __init__(
        self, frames: Sequence[Frame], file: BinaryIO, settings: Settings, pipeline: Pipeline
    ) -> None:
        self._frames, self._file, self._settings, self._pipeline = frames, file, settings, pipeline
        self._counts, losses = [], set()
        for frame in frames:
            with naming(frame), frame.source.open_reader() as reader:
                self._counts.append(reader.count)
                losses.add(Loss.asked(settings, reader.layout, reader.dtype))
        self._loss = Loss(
            approximated=any(loss.approximated for loss in losses),
            moved=any(loss.moved for loss in losses),
        )
        self._weighted: list[tuple[float, Added]] = []

    def write(self) -> None:
        points, loss = sum(self._counts), self._loss
        guide = TileCoder(self._settings, loss, self._pipeline, has_rival=False, link=Link())
        if loss.moved and points:
            with self._frames[int(np.argmax(self._counts))].source.open_reader() as reader:
                guide.survey_whole(reader)
        is_long = len(self._frames) >= FEWEST_SAMPLED
        first = self._estimate if is_long else self._write
        guess = partial(guide.geometry_bytes, points)
        rate = Rate(self._settings, points, first, guess, self._attribute_bytes)
        size = rate.spend(loss)
        rate.check(rate.confirm(self._write, size) if is_long else size, loss)

    def _write(self, plan: Plan) -> int:
        added = write_frames(self._frames, self._file, self._settings, self._pipeline, plan)
        if len(added) < FEWEST_SAMPLED:
            self._weighted = [(1.0, each) for each in added]
        return size_of(self._file)

    def _estimate(self, plan: Plan) -> int:
        frames, interval = self._frames, self._settings.key_interval
        filled = np.flatnonzero(self._counts)
        starts = filled[(2 * np.arange(STRETCHES) + 1) * len(filled) // (2 * STRETCHES)].tolist()
        stretches = [
            [frame._replace(number=number) for number, frame in enumerate(stretch)]
            for stretch in (
                frames[start : start + min(STRETCH_FRAMES, interval)] for start in starts
            )
        ]
        groups = [
            added for _, added in coded_groups(stretches, self._settings, plan, self._pipeline)
        ]
        keys, others = [group[0] for group in groups], [a for group in groups for a in group[1:]]
        points = sum(self._counts)
        key_points = sum(self._counts[::interval]) if any(a.points for a in others) else points
        self._weighted = [
            (share / max(sum(each.points for each in sample), 1), added)
            for share, sample in ((key_points, keys), (points - key_points, others))
            for added in sample
        ]
        fixed = len(opening_for(self._settings).pack())
        return fixed + round(sum(weight * added.size for weight, added in self._weighted))

    def _attribute_bytes(self, quality: float) -> float:
        return sum(
            weight * summary.estimated_bytes(quality)
            for weight, added in self._weighted
            for summary in added.summaries
        )
