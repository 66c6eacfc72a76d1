"""zstd, for data that suits no model, and cheap ways to tell whether it would win.

Level 19 runs at about 2 MB a second. So a quick level sees all the data. If that comes near, a
thorough level looks for short, distant repeats in one stretch as long as level 19's window, and a
small sample says how much further level 19 would go.
"""

import zstandard

LEVEL = 19
WINDOW_LOG = 23  # that of level 19
SAMPLE_BYTES = 1 << 17
SAMPLE_PIECES = 4
STRETCH_BYTES = 1 << WINDOW_LOG
BEST_GAIN = 0.25  # level 19 is not expected under this share of the quick size
SAMPLE_MARGIN = 0.85  # nor this far under what the sample suggests

Buffer = bytes | memoryview


def strong() -> zstandard.ZstdCompressor:
    return zstandard.ZstdCompressor(LEVEL)


def quick() -> zstandard.ZstdCompressor:
    parameters = zstandard.ZstdCompressionParameters.from_level(
        1, window_log=WINDOW_LOG, enable_ldm=True
    )
    return zstandard.ZstdCompressor(compression_params=parameters)


def thorough() -> zstandard.ZstdCompressor:
    parameters = zstandard.ZstdCompressionParameters.from_level(
        3,
        window_log=WINDOW_LOG,
        hash_log=21,
        chain_log=21,
        search_log=1,
        min_match=5,
        strategy=zstandard.STRATEGY_GREEDY,
    )
    return zstandard.ZstdCompressor(compression_params=parameters)


def sample_of(data: Buffer) -> bytes:
    if len(data) <= SAMPLE_BYTES:
        return bytes(data)
    stride, size = len(data) // SAMPLE_PIECES, SAMPLE_BYTES // SAMPLE_PIECES
    return b"".join(data[piece * stride : piece * stride + size] for piece in range(SAMPLE_PIECES))


def may_win(quick_size: int, stretch: Buffer, sample: bytes, size_to_beat: int) -> bool:
    """Whether level 19 might get under `size_to_beat`, where `quick` reached `quick_size`."""
    if quick_size * BEST_GAIN >= size_to_beat:
        return False
    gain = len(thorough().compress(stretch)) / quick_size_of(stretch)
    gain *= len(strong().compress(sample)) / len(thorough().compress(sample))
    return quick_size * gain * SAMPLE_MARGIN < size_to_beat


def quick_size_of(data: Buffer) -> int:
    return len(quick().compress(data))


def smaller_frame(data: Buffer, quick_size: int, size_to_beat: int) -> bytes | None:
    """`data` at level 19, if that is smaller than the models made it."""
    if may_win(quick_size, data[:STRETCH_BYTES], sample_of(data), size_to_beat):
        frame = strong().compress(data)
        if len(frame) < size_to_beat:
            return frame
    return None
