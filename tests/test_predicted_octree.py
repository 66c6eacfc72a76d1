"""The octree, given the frame before."""

from dataclasses import replace

import numpy as np
import pytest
from test_motion import WORKERS, bent, lump, voxels

from puncta.cloud import Cloud
from puncta.codec.motion import places_of, reference_to
from puncta.codec.tile import TileSettings, encode_tile
from puncta.codec.tile_decoder import decode_tile
from puncta.errors import StreamError
from puncta.geometry import octree
from puncta.geometry.past import Past, in_cells
from puncta.geometry.shadows import WHOLE, shadows_of
from puncta.geometry.voxels import Voxels, decode_slab, encode_slab
from puncta.nn.carry import Adapted, resumed_net
from puncta.nn.models import Models
from puncta.stream.chunk import Coder
from puncta.values.morton import morton_codes


def coded_frames(frames, effort="default"):
    """Each frame's chunks, once a decoder with a memory of its own has given it back."""
    models, sent, ours, theirs = Models.for_effort(effort, predicted=True), [], None, None
    for records in frames:
        settings = TileSettings(effort=effort, geometry_codec="octree", reference=ours)
        coded = encode_tile(records, settings, models, WORKERS)
        chunks = [replace(chunk, learnt={}) for chunk in coded.chunks]
        decoded = decode_tile(chunks, records.dtype, len(records), models, WORKERS, theirs)
        assert decoded.tobytes() == records.tobytes()
        ours, theirs = reference_to(records, coded.chunks), reference_to(decoded, chunks)
        sent.append(chunks)
    return sent


def size_of(chunks, coder=Coder.OCTREE):
    return sum(len(chunk.payload) for chunk in chunks if chunk.coder is coder)


def rough_lump():
    points = lump()
    return points * (1 + 0.02 * np.sin(points * 0.9).prod(axis=1, keepdims=True))


@pytest.mark.parametrize("effort", ["fast", "default"])
def test_a_moving_surface_is_smaller_than_alone(effort):
    frames = [voxels(rough_lump()), voxels(bent(rough_lump())), voxels(bent(bent(rough_lump())))]
    (alone,) = coded_frames(frames[2:], effort)
    assert size_of(coded_frames(frames, effort)[2]) < 0.9 * size_of(alone)


@pytest.mark.parametrize("effort", ["fast", "default"])
def test_a_nearly_still_scene_costs_little(effort):
    records = voxels(rough_lump())
    first, _, third = coded_frames([records, records[20:], records[:-20]], effort)
    assert size_of(third) < 0.1 * size_of(first)


def test_a_still_scatter_in_other_units_costs_little():
    points = np.random.default_rng(0).integers(0, 1000, (6000, 3)) / 8 - 7
    frames = [Cloud(np.unique(part, axis=0)).records for part in (points, points[9:], points[:-9])]
    first, _, third = coded_frames(frames)
    assert size_of(third) < 0.2 * size_of(first)


def test_records_that_keep_their_order_pay_little_for_it():
    points = lump()[:8000]
    frames = [Cloud(np.rint(each).astype(np.int16)).records for each in (points, bent(points))]
    first, second = coded_frames(frames)
    assert size_of(second, Coder.ORDER) < 0.6 * size_of(first, Coder.ORDER)
    models, shorter = Models.for_effort("default", predicted=True), frames[0][1:]
    with pytest.raises(StreamError):
        decode_tile(second, shorter.dtype, 8000, models, WORKERS, reference_to(shorter, []))


def test_a_predicted_tree_is_refused_without_the_frame_before():
    records = voxels(lump(1, 12))
    tree = coded_frames([records, records[5:]])[1][1:]
    with pytest.raises(StreamError, match="no frame precedes"):
        decode_tile(tree, records.dtype, len(records) - 5, Models.for_effort("fast"), WORKERS)


@pytest.mark.parametrize("odd", [np.nan, np.inf, -1e300, -0.999, 31.999, 7.0])
def test_any_places_will_do(odd):
    cells = np.unique(np.rint(lump(1, 12) + 16).astype(np.int32), axis=0).T
    codes, places = np.sort(morton_codes(cells)), cells + 0.3
    places[:, ::2] = odd
    models, past = Models.for_effort("default", predicted=True), Past(places)
    payload = encode_slab(codes, 5, models, past=past)
    assert (morton_codes(decode_slab(len(codes), payload[4:], 5, models, past=past)) == codes).all()


def test_shades_share_a_point_among_the_cells_around_it():
    shadow = shadows_of(np.array([[3.25], [3.5], [4.0]]), 4)[0]

    def shade(x, y, z):
        block = shadow.under(np.array([[x], [y], [z]]) >> 2)[8:].view(np.uint8)
        return block[morton_codes(np.array([[x], [y], [z]]) & 3)[0]] / WHOLE

    assert shade(3, 3, 4) == shade(3, 4, 4) == 0.375
    assert shade(4, 3, 4) == shade(4, 4, 4) == 0.125
    assert shade(3, 3, 3) == shade(3, 3, 5) == 0


@pytest.mark.parametrize("dtype", ["i2", "u4", "f4", "f8"])
def test_places_fall_on_their_own_cells(dtype):
    points = np.random.default_rng(0).integers(0, 200, (500, 3)) * 3 + 40
    points = (points / 8 - 9 if "f" in dtype else points - 99 * (dtype == "i2")).astype(dtype)
    axes = Voxels.of(list(points.T), [None] * 3, WORKERS).axes
    cells = in_cells(places_of(Cloud(points).records), [axis.scale for axis in axes], [0, 0, 1])
    assert np.allclose(cells[:2], [axis.cells for axis in axes[:2]])
    assert np.allclose(cells[2], (axes[2].cells - 0.5) / 2)


def test_a_net_goes_on_from_a_copy_and_only_from_its_own_weights():
    fast, default = (Models.for_effort(effort)["octree"] for effort in ("fast", "default"))
    fresh, used = (octree.LevelCoder(fast).net for _ in range(2))
    used.weights[:] += 1
    shape = octree.INPUTS, (len(octree.TERMS),)
    resumed = resumed_net(fast, *shape, Adapted(fast, used))
    assert np.allclose(resumed.weights, fresh.weights + 1, atol=0.02)
    assert not np.shares_memory(resumed.weights, used.weights)
    assert (resumed_net(fast, *shape, Adapted(default, used)).weights == fresh.weights).all()
    used.weights[0] = np.nan
    assert (resumed_net(fast, *shape, Adapted(fast, used)).weights == fresh.weights).all()
