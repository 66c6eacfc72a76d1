"""The motion of a body between frames."""

from functools import cache

import numpy as np
import pytest

from puncta.cloud import Cloud
from puncta.codec.motion import places_of, reference_to
from puncta.errors import StreamError
from puncta.geometry.motion import field
from puncta.stream.wire import reals, varint
from puncta.workers import Workers

WORKERS = Workers(1)


@cache
def directions() -> np.ndarray:
    rays = np.random.default_rng(0).normal(size=(200_000, 3))
    return rays / np.linalg.norm(rays, axis=1, keepdims=True)


def lump(bumps: float = 1.0, radius: float = 36) -> np.ndarray:
    x, y, z = directions().T
    swell = 0.12 * np.sin(5 * x) * np.cos(4 * y + 1) + 0.08 * np.sin(7 * z + 3 * x)
    return directions() * (radius * (1 + bumps * swell))[:, None]


def voxels(points: np.ndarray, is_coloured: bool = False) -> np.ndarray:
    cells = np.rint(points + 100).astype(np.int32)
    rows = np.unique(cells @ [1 << 40, 1 << 20, 1], return_index=True)[1]
    if not is_coloured:
        return Cloud(cells[rows]).records
    grey = (128 + 40 * np.sin(12 * directions()[rows]).sum(axis=1)).astype(np.uint8)
    return Cloud(cells[rows], red=grey, green=grey, blue=grey).records


def bent(points: np.ndarray) -> np.ndarray:
    return points + 2.5 * np.sin(points[:, ::-1] / 30) + [14.3, -9.6, 3.2]


def searched(now, earlier, error=0.0, effort="default"):
    """The payload, and where it takes the earlier points."""
    before = reference_to(earlier, [])
    payload = field.search(now, places_of(now), before, error, None, effort, WORKERS)
    return payload, (field.follow(payload, before, WORKERS) if payload else before).places


def miss_of(places: np.ndarray, truth: np.ndarray) -> float:
    return float(np.linalg.norm(places - truth, axis=0).mean())


def bend_of(records: np.ndarray, unit: float = 1.0) -> np.ndarray:
    return (bent(places_of(records).T / unit - 100) + 100).T * unit


def test_a_still_scene_has_no_motion():
    records = voxels(lump())
    assert searched(records, records)[0] == b""
    assert searched(records[::-1], records[100:])[0] == b""


def test_a_still_scene_has_no_motion_from_a_lossy_frame():
    coarse = np.unique(places_of(voxels(lump())).T // 3, axis=0) * 3 + 1
    assert searched(voxels(lump()), Cloud(coarse).records, error=1.4)[0] == b""


@pytest.mark.parametrize("shift", [(3, -1, 2), (-40, 25, 300)])
@pytest.mark.parametrize("rows", [slice(None), slice(None, 50, -1)])
def test_a_known_shift_is_found_exactly(shift, rows):
    earlier = voxels(lump())
    payload, places = searched(voxels(lump() + shift)[rows], earlier)
    assert len(payload) <= 5
    assert (places == places_of(earlier) + np.array(shift)[:, None]).all()


@pytest.mark.parametrize("effort", ["fast", "default", "best"])
def test_a_bend_is_followed_to_within_a_voxel(effort):
    earlier = voxels(lump(), True)
    payload, places = searched(voxels(bent(lump()), True), earlier, effort=effort)
    assert miss_of(places, bend_of(earlier)) < 0.7
    assert len(payload) < 200


def test_colour_shows_a_turn_that_shape_cannot():
    cosine, sine = np.cos(0.06), np.sin(0.06)
    turn = np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])
    earlier = voxels(lump(0), True)
    truth = ((places_of(earlier).T - 100) @ turn + 100).T
    assert miss_of(places_of(earlier), truth) > 1.5
    assert miss_of(searched(voxels(lump(0) @ turn, True), earlier)[1], truth) < 0.4


def test_coarser_geometry_pays_for_less_motion():
    now, earlier = voxels(bent(lump())), voxels(lump())
    assert len(searched(now, earlier, 2.0)[0]) < len(searched(now, earlier)[0]) / 2


@pytest.mark.parametrize("unit", [1e-3, 7e4])
def test_any_unit_will_do_off_a_grid(unit):
    earlier = Cloud((lump()[:20_000] + 100) * unit).records
    earlier["x"][:2] = np.nan, 1e30
    now = Cloud((bent(lump()[20_000:40_000]) + 100) * unit).records
    places = searched(now, earlier)[1]
    assert np.isnan(places[0, 0])
    assert miss_of(places[:, 2:], bend_of(earlier[2:], unit)) < 1.2 * unit


def test_a_tile_moves_its_own_part_of_a_larger_frame():
    own, other = voxels(lump(), True), voxels(lump(0, 50) + 400, True)
    places = searched(voxels(bent(lump()), True), np.concatenate([own, other]))[1]
    assert miss_of(places[:, : len(own)], bend_of(own)) < 0.5


def test_an_unrelated_frame_is_of_no_use():
    rods = np.random.default_rng(1).uniform(-60, 60, (200, 1, 3)) + lump(0, 3)[:900]
    assert searched(voxels(rods.reshape(-1, 3)), voxels(lump()))[0] is None


@pytest.mark.parametrize("count", [1, 2, 70])
def test_tiny_and_flat_frames_do_not_fail(count):
    rng = np.random.default_rng(count)
    for extent in [0, 0, 0], [9, 0, 0], [9, 9, 0], [1e14, 1, 1], [1e-300, 0, 0]:
        now, earlier = (Cloud(rng.random((count + more, 3)) * extent).records for more in (0, 1))
        assert np.isfinite(searched(now, earlier)[1]).all()


def test_a_damaged_motion_is_refused_or_harmless():
    earlier, rng = voxels(lump()), np.random.default_rng(2)
    payload, before = searched(voxels(bent(lump())), earlier)[0], reference_to(earlier, [])
    for bad in reals([0, 0, 0]) + varint(4 * 30), reals([0, 0, 0]) + varint(5) + reals([0]):
        with pytest.raises(StreamError):
            field.follow(bad, before, WORKERS)
    for _ in range(60):
        bad = bytearray(payload)
        bad[rng.integers(12)] = rng.integers(256)
        try:
            assert field.follow(bytes(bad), before, WORKERS).places.shape == before.places.shape
        except StreamError:
            continue
