"""Lossy geometry, and UniFHiD's exact geometry, in frames that have one before them."""

from dataclasses import replace

import clouds
import numpy as np
import pytest

from puncta.codec.motion import reference_to
from puncta.codec.mover import Aim
from puncta.codec.tile import TileEncoder, TileSettings
from puncta.codec.tile_decoder import decode_tile
from puncta.errors import StreamError
from puncta.geometry.lossy import Bounds
from puncta.geometry.spacing import Spacing
from puncta.geometry.unifhid import lossy
from puncta.geometry.unifhid.plan import MOST_HEIGHT, MOST_STRETCH, Plan
from puncta.geometry.unifhid.pulls import pulls_of
from puncta.geometry.unifhid.source import Tree, View
from puncta.nn.models import Models
from puncta.stream.chunk import Chunk, Coder, bytes_in
from puncta.stream.wire import Cursor, varint
from puncta.workers import Workers

XYZ = np.dtype([(axis, "f4") for axis in "xyz"])
STEP = np.array([[1.3], [-0.6], [0.45]])


@pytest.fixture(scope="module")
def models():
    return Models.for_effort("default", deep=True, predicted=True)


@pytest.fixture(scope="module")
def workers():
    with Workers(1) as pool:
        yield pool


def records_of(positions):
    return np.rec.fromarrays(positions, XYZ).view(np.ndarray)


def drifting(radius, count):
    """A pebble that moves by `STEP`, and is voxelised afresh in each frame."""
    fine = clouds.pebble(2 * radius).positions.T / 2
    return [records_of(np.unique(np.rint(fine + n * STEP), axis=1)) for n in range(count)]


def settings_for(error, codec="auto", effort="default"):
    aim = error and Aim(error, Spacing(1.0, True), codec=codec, effort=effort)
    return TileSettings(reorder=True, aim=aim, geometry_codec=codec, effort=effort)


def moved(reference, step):
    return reference and reference._replace(places=reference.places + step)


def coded_frames(frames, settings, models, workers, step=STEP):
    before, tiles = None, []
    for records in frames:
        own = replace(settings, reference=moved(before, step))
        tiles.append(tile := TileEncoder(records, own, models, workers).code(None))
        before = reference_to(tile.records, tile.chunks)
    return tiles


def check_decoding(tiles, models, workers, step=STEP):
    before = None
    for tile in tiles:
        chunks = [replace(chunk, learnt={}) for chunk in tile.chunks]
        if before:  # with a motion that moves nothing, as the reference has been moved
            chunks = [Chunk(Coder.MOTION, (), (), b""), *chunks]
        records = decode_tile(chunks, XYZ, len(tile.records), models, workers, moved(before, step))
        assert records.tobytes() == tile.records.tobytes()
        before = reference_to(records, chunks)


@pytest.mark.parametrize(
    ("error", "codec", "effort", "share"),
    [
        (1.5, "unifhid", "best", 0.8),
        (0.65, "auto", "default", 0.85),
        (1.5, "octree", "default", 1),
        (None, "unifhid", "default", 0.95),
    ],
)
def test_predicted_frames_are_smaller_and_decode(error, codec, effort, share, models, workers):
    tiles = coded_frames(drifting(32, 3), settings_for(error, codec, effort), models, workers)
    key, *others = (bytes_in(tile.chunks) for tile in tiles)
    assert np.mean(others) < share * key
    check_decoding(tiles, models, workers)


@pytest.mark.parametrize("error", [0.6, 1.2])
def test_the_error_stays_at_the_key_frames(error, models, workers):
    tiles = coded_frames(drifting(36, 10), settings_for(error), models, workers)
    shares = np.array([tile.error for tile in tiles[1:]]) / tiles[0].error
    assert np.abs(shares - 1).max() < 0.15
    assert abs(shares[5:].mean() - 1) < 0.05


@pytest.mark.parametrize(("error", "codec"), [(0.7, "auto"), (2, "octree"), (None, "unifhid")])
def test_a_still_scene_costs_next_to_nothing(error, codec, models, workers):
    tiles = coded_frames(drifting(30, 1) * 3, settings_for(error, codec), models, workers, 0)
    for tile in tiles[1:]:
        assert tile.records.tobytes() == tiles[0].records.tobytes()
        assert bytes_in(tile.chunks) < (30 if error else 120)  # its box, or its axes
    check_decoding(tiles, models, workers, 0)


@pytest.mark.parametrize("error", [0.7, None])
@pytest.mark.parametrize("step", [17.0, 1e29, np.nan])
def test_a_useless_reference_does_little_harm(error, step, models, workers):
    tiles = coded_frames(drifting(24, 1) * 2, settings_for(error, "unifhid"), models, workers, step)
    assert bytes_in(tiles[1].chunks) < 1.2 * bytes_in(tiles[0].chunks)
    assert tiles[1].error <= 1.1 * tiles[0].error
    check_decoding(tiles, models, workers, step)


@pytest.mark.parametrize(("codec", "step"), [("unifhid", STEP), ("octree", STEP), ("auto", 0)])
def test_a_predicted_payload_needs_its_reference(codec, step, models, workers):
    frames = drifting(20, 2) if np.any(step) else drifting(20, 1) * 2
    tile = coded_frames(frames, settings_for(1.0, codec), models, workers, step)[1]
    with pytest.raises(StreamError):
        decode_tile(tile.chunks, XYZ, len(tile.records), models, workers, None)


def test_plans_that_cannot_be_are_refused(models, workers):
    tallest = Plan(1.0, MOST_HEIGHT, 0, MOST_STRETCH, is_predicted=True)
    assert Plan.unpack(Cursor.over(tallest.pack(), "a plan")) == tallest
    bounds = Bounds.of(np.eye(3), True)._replace(previous=np.eye(3))
    for height, tail in (3, 4 * 512), (2, 2 * 512), (0, 513), (3, 511):
        with pytest.raises(StreamError, match="impossible plan"):
            lossy.decode(varint(height) + varint(tail), bounds, 3, models, workers)


@pytest.mark.parametrize("is_fine", [False, True])
def test_pulls_place_a_reference_between_the_cells(is_fine):
    x, y = np.mgrid[-0.45:3.5:0.1, -0.45:3.5:0.1].reshape(2, -1)
    for height in 0.3, 1.4, 1.6:  # the root's children meet at 1.5
        view = View.from_root(Tree.around(np.array([x, y, np.full_like(x, height)]), 2))
        _, along_x, _, along_z = pulls_of(view, slice(None), is_fine).reshape(4, 4, 8)
        ways = (height - np.tile([0.5, 2.5], 4)) / 2
        np.testing.assert_allclose(along_z[:3], [ways] * 3, atol=0.005)
        np.testing.assert_array_equal(along_z[3] > 0, np.abs(ways) < 0.5)
        is_outside = np.abs(ways) > 0.25
        np.testing.assert_allclose(along_x[3, is_outside], 1 - 2 * abs(ways[is_outside]), atol=0.01)
