"""A whole sequence: coded as the settings ask, and held against its sources."""

from collections.abc import Sequence
from typing import BinaryIO

from puncta.codec.comparison import compare, differs
from puncta.codec.frame_encoder import Frame
from puncta.codec.frames import Frames, open_frames
from puncta.codec.pipeline import Pipeline
from puncta.codec.sequence_encoder import write_frames
from puncta.codec.sequence_rate import SequenceRate
from puncta.codec.settings import Settings
from puncta.codec.sources import Source


def encode_sequence(
    frames: Sequence[Frame], file: BinaryIO, settings: Settings, pipeline: Pipeline
) -> None:
    """`file` must be open for reading too."""
    if settings.bpp:
        SequenceRate(frames, file, settings, pipeline).write()
    else:
        write_frames(frames, file, settings, pipeline)
    if settings.verify:
        compare_frames(open_frames(file), [frame.source for frame in frames], pipeline)


def compare_frames(frames: Frames, sources: Sequence[Source], pipeline: Pipeline) -> None:
    if len(frames) != len(sources):
        raise differs(f"it has {len(frames):,} frames, not {len(sources):,}")
    for place, stream, own in frames.played(pipeline):
        with frames.naming(place):
            compare(stream, sources[place], own)
