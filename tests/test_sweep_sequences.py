"""Sweeps in a row: the sensor's motion, and coding each sweep from the one before."""

from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import puncta
from puncta.codec.motion import places_of, reference_to
from puncta.codec.mover import Aim
from puncta.codec.tile import TileSettings, encode_tile
from puncta.codec.tile_decoder import decode_tile
from puncta.geometry.motion import rigid
from puncta.geometry.scan.past import TRACE
from puncta.geometry.scan.view import turn_of
from puncta.geometry.spacing import Spacing
from puncta.nn.models import Model, Models
from puncta.stream.chunk import Coder, bytes_in
from puncta.training.drives import drive
from puncta.training.scenes import random_scene
from puncta.training.sensors import Pose, random_sensor
from puncta.workers import Workers

SENSOR = {
    "columns": 500,
    "by_ring": True,
    "dual": False,
    "compensated": False,
    "range_step": 0.004,
    "range_noise": 0.006,
    "azimuth_step": np.radians(0.04),
    "azimuth_jitter": 0.0,
    "drop_chance": 0.005,
    "intensity_noise": 0.01,
}
MODELS = Models.for_effort("fast", predicted=True)
EXACT = TileSettings()
LOSSY = TileSettings(aim=Aim(0.02, Spacing(0.1, False), codec="scan"))
BOTH = pytest.mark.parametrize("settings", [EXACT, LOSSY], ids=["exact", "lossy"])


@cache
def scene():
    return random_scene(np.random.default_rng(0))


@cache
def sweeps(count, advance=0.8, turn=0.01, lasers=32, cars=3, recurs=False, **traits):
    rng = np.random.default_rng(1)
    sensor, pose = random_sensor(rng, lasers, **SENSOR | traits), Pose(advance=advance, turn=turn)
    return list(islice(drive(rng, sensor, pose, cars, scene(), noise_recurs=recurs), count))


def bare(records):
    return puncta.Cloud(places_of(records).T.astype("f4")).records


def coded(frames, settings, *, predicted=True, threads=2):
    """Each frame's tile, once a decoder with its own references has given the same records."""
    tiles, ours, theirs = [], None, None
    with Workers(threads) as workers:
        for number, records in enumerate(frames):
            own = settings[number] if isinstance(settings, list) else settings
            records = bare(records) if own.aim else records
            tile = encode_tile(records, replace(own, reference=ours), MODELS, workers)
            decoded, chunks = decoded_from(tile, tile.chunks, theirs, workers)
            assert decoded.tobytes() == (tile.records if own.aim else records).tobytes()
            if predicted:
                ours, theirs = (
                    reference_to(tile.records, tile.chunks),
                    reference_to(decoded, chunks),
                )
            tiles.append(tile)
    return tiles


def decoded_from(tile, chunks, before, workers):
    chunks, records = [replace(chunk, learnt={}) for chunk in chunks], tile.records
    return decode_tile(chunks, records.dtype, len(records), MODELS, workers, before), chunks


def share_left(frames, settings):
    """The last frame's size, in that of a key frame."""
    return bytes_in(coded(frames, settings)[-1].chunks) / bytes_in(
        coded(frames[-1:], settings)[0].chunks
    )


def found_pose(positions, records):
    before = reference_to(records, [])
    payload = rigid.search(positions, before, None)
    assert len(payload) < 20
    return rigid.follow(payload, before, None).pose if payload else np.eye(4)[:3]


@pytest.mark.parametrize("unit", [1.0, 1000.0, 1e-3])
def test_a_known_motion_is_found_in_any_unit(unit):
    first, second = (places_of(records) * unit for records in sweeps(2, 0.0, 0.0))
    rotation = Rotation.from_euler("xyz", [1, -1.5, 7], degrees=True).as_matrix()
    shift = np.array([-3.0, 0.8, 0.15])
    pose = found_pose(rotation @ second + shift[:, None] * unit, puncta.Cloud(first.T).records)
    assert np.abs(pose[:, :3] - rotation).max() < 1e-3
    assert np.abs(pose[:, 3] / unit - shift).max() < 0.02


@pytest.mark.parametrize("advance", [0.0, 0.3, 2.5])
def test_the_sensors_travel_is_found_in_heavy_traffic(advance):
    first, second = sweeps(2, advance, 0.0, cars=20)
    assert found_pose(places_of(second), first)[:2, 3] == pytest.approx([-advance, 0], abs=0.04)


@pytest.mark.parametrize("odd", [np.zeros((3, 500)), np.ones((3, 1)), np.eye(3, 500) * 1e29])
def test_shapeless_frames_get_no_motion(odd):
    (records,) = sweeps(1)
    assert rigid.search(odd, reference_to(records, []), None) == b""
    assert (
        rigid.search(places_of(records), reference_to(puncta.Cloud(odd.T).records, []), None) == b""
    )


def test_the_decoders_own_arctangent_is_right():
    angles = np.linspace(-3.14, 3.14, 101)
    turns = [turn_of.py_func(np.cos(angle), np.sin(angle)) for angle in angles]
    assert turns == pytest.approx(angles / (2 * np.pi), abs=3e-6)


@pytest.mark.parametrize(
    "traits", [{"lasers": 64}, {"by_ring": False, "dual": True}, {"compensated": True}]
)
@pytest.mark.parametrize(("settings", "share"), [(EXACT, 0.99), (LOSSY, 0.9)])
def test_a_moving_sensor_gains_from_the_sweep_before(traits, settings, share):
    assert share_left(sweeps(3, **traits), settings) < share


@pytest.mark.parametrize(("settings", "share"), [(EXACT, 0.85), (LOSSY, 0.55)])
def test_a_sensor_that_stands_still_gains_more(settings, share):
    assert share_left(sweeps(4, 0.0, 0.0), settings) < share


def test_returns_that_recur_cost_little():
    frames = sweeps(3, 0.0, 0.0, cars=0, recurs=True)
    first, *_, last = ({c.coder: len(c.payload) for c in t.chunks} for t in coded(frames, EXACT))
    assert last[Coder.RINGS] < 0.05 * first[Coder.RINGS]
    assert share_left(frames, LOSSY) < 0.1


def test_a_field_is_followed_when_its_table_of_values_changes():
    frames = [records.copy() for records in sweeps(3, 0.0, 0.0, cars=0, recurs=True)]
    for number, records in enumerate(frames):
        records["intensity"] = np.sqrt(records["intensity"] + 9)
        records["intensity"][: 3 * number] = np.arange(3 * number) / 7
    first, *_, last = (len(tile.chunks[-1].payload) for tile in coded(frames, EXACT))
    assert last < 0.15 * first


@BOTH
def test_a_sweep_of_another_scene_costs_next_to_nothing(settings):
    rng = np.random.default_rng(5)
    other = next(drive(rng, random_sensor(rng, 16, **SENSOR), Pose()))
    assert share_left([other, *sweeps(1)], settings) < 1.06


def test_frames_may_change_their_sensor_their_fields_and_their_coder():
    first, second, third = sweeps(3)
    gappy = second.copy()
    gappy["x"][::9] = np.nan
    whole = puncta.Cloud(
        (places_of(third).T * 1000).astype("i4"), intensity=third["intensity"].astype("u1")
    )
    shuffled = np.random.default_rng(0).permutation(first)[:3000]
    frames = [first, gappy, whole.records, sweeps(3, lasers=64)[0], shuffled, second, third, third]
    coded(frames, [EXACT] * 6 + [LOSSY, EXACT])


def test_the_thread_count_changes_no_byte():
    one, three = (coded(sweeps(3, lasers=64), EXACT, threads=count) for count in (1, 3))
    assert [tile.chunks for tile in one] == [tile.chunks for tile in three]


def test_quality_stays_even_and_sizes_do_not_creep():
    frames = sweeps(4, lasers=16)
    tiles = coded([frames[abs(3 - number % 6)] for number in range(37)], LOSSY)
    alone = coded(frames, LOSSY, predicted=False)
    errors = [tile.error / alone[abs(3 - n % 6)].error for n, tile in enumerate(tiles)]
    assert 0.92 < min(errors) <= max(errors) < 1.08
    assert bytes_in(tiles[36].chunks) < 1.02 * bytes_in(tiles[6].chunks)


@BOTH
def test_a_predicted_sweep_is_refused_without_the_one_before(settings):
    first, second = coded(sweeps(2, lasers=16), settings)
    before = reference_to(first.records, first.chunks)
    lacking = [{}, {TRACE: before.learnt[TRACE]}] if settings is EXACT else [{}]
    with Workers(1) as workers:
        for learnt in lacking:
            with pytest.raises(puncta.StreamError, match="is predicted"):
                decoded_from(second, second.chunks, before._replace(learnt=learnt), workers)


@BOTH
def test_damage_is_refused_or_decodes_to_something(settings):
    first, second = coded(sweeps(2, lasers=16), settings)
    before, rng, refused = reference_to(first.records, first.chunks), np.random.default_rng(0), 0
    with Workers(1) as workers:
        for _ in range(40):
            chunks, number = list(second.chunks), rng.integers(2)
            payload = bytearray(chunks[number].payload)
            payload[rng.integers(min(len(payload), 120))] = rng.integers(256)
            chunks[number] = replace(chunks[number], payload=bytes(payload))
            try:
                decoded_from(second, chunks, before, workers)
            except puncta.StreamError:
                refused += 1
    assert refused


def test_training_starts_from_nets_that_do_as_well_as_a_key_frames():
    series = pytest.importorskip("puncta.training.sweep_series")
    start = Model.of(series.series_start()["sweep-inter-fast"])
    models, frames = Models([start, *MODELS.models]), sweeps(2)
    with Workers(1) as workers:
        before = encode_tile(frames[0], EXACT, models, workers)
        reference = reference_to(before.records, before.chunks)
        alone, after = (
            bytes_in(encode_tile(frames[1], TileSettings(reference=own), models, workers).chunks)
            for own in (None, reference)
        )
    assert after < 1.01 * alone
