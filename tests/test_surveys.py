import dataclasses
import hashlib
from contextlib import suppress

import clouds
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.recfunctions import rename_fields

import puncta
from puncta.codec.survey_chunks import Survey, decode_survey, may_be_survey
from puncta.codec.tile import TileEncoder, TileSettings, encode_tile
from puncta.codec.tile_decoder import decode_tile
from puncta.errors import StreamError
from puncta.nn.models import Models
from puncta.stream.chunk import Coder, bytes_in
from puncta.training.flights import simulated_survey
from puncta.values.survey.pulses import OFF_BEAT, echoes_of, pulses_in
from puncta.workers import Workers

MODELS = Models.for_effort("default")


@pytest.fixture(scope="module")
def workers():
    with Workers(1) as pool:
        yield pool


def round_trip(records, workers, effort="default"):
    models = Models.for_effort(effort)
    chunks = Survey.of(records, None).encode(effort, models, workers)
    decoded = decode_tile(chunks, records.dtype, len(records), models, workers)
    assert decoded.tobytes() == records.tobytes()
    return chunks


def size_without(records, workers):
    encoder = TileEncoder(records, TileSettings(), MODELS, workers, may_survey=False)
    return bytes_in(encoder.code(None).chunks)


def test_pulses_are_counted_through_jitter_gaps_and_jumps():
    steps = np.tile([100, 101, 0, 99, 100, 300, 100, 0, 0, 100, 150, 100, 90_000, -500, 100], 9)
    beats, clock = pulses_in(np.cumsum([7, *steps]))
    assert beats[1:16].tolist() == [
        1,
        1,
        0,
        1,
        1,
        4,
        1,
        0,
        0,
        1,
        OFF_BEAT,
        1,
        OFF_BEAT,
        OFF_BEAT,
        1,
    ]
    assert clock[[6, 11, 13, 14]].tolist() == [3, 1.5, 900, -5]
    assert echoes_of(beats)[6:11].tolist() == [0, 2, 8 + 1, 16, 0]


@pytest.mark.parametrize("seed", range(8))
def test_simulated_scanners_come_back_exactly(seed, workers):
    records = simulated_survey(np.random.default_rng(seed), 5000)
    round_trip(records, workers, ("fast", "default", "best")[seed % 3])


def test_auto_takes_a_survey_and_saves_a_fifth(workers):
    records = clouds.flight()
    chunks = encode_tile(records, TileSettings(), MODELS, workers).chunks
    assert {chunk.coder for chunk in chunks} == {Coder.SURVEY, Coder.ZSTD}
    assert sorted(field for chunk in chunks for field in chunk.fields) == list(range(10))
    assert bytes_in(chunks) < 0.8 * size_without(records, workers)


def test_names_and_types_are_only_hints():
    records = clouds.flight()
    plain = rename_fields(records, {"gps_time": "a", "bit_fields": "b", "intensity": "c"})
    fields = {name: plain[name] for name in plain.dtype.names[3:]}
    centred = puncta.Cloud.from_records(records).positions - [12_000, 51_000, 0]
    cloud = puncta.Cloud(centred / 100, **fields)
    data = puncta.encode(cloud)
    assert puncta.decode(data).records.tobytes() == cloud.records.tobytes()
    assert len(data) < 1.03 * len(puncta.encode(puncta.Cloud.from_records(records)))


def test_return_numbers_stand_in_for_a_missing_time(workers):
    records = clouds.flight()[["x", "y", "z", "bit_fields"]]
    records = puncta.Cloud.from_records(records).records
    named, unnamed = records, rename_fields(records, {"bit_fields": "b"})
    assert bytes_in(round_trip(named, workers)) < 0.9 * bytes_in(round_trip(unnamed, workers))


def test_without_a_time_a_trial_decides(workers):
    records = puncta.Cloud.from_records(clouds.flight()[["x", "y", "z", "intensity"]]).records
    voxels = clouds.ball(20).positions
    for cloud, wins in (
        (records, True),
        (puncta.Cloud(voxels, bit_fields=voxels[:, 0].astype("u1")).records, False),
    ):
        chunks = encode_tile(cloud, TileSettings(), MODELS, workers).chunks
        assert (chunks[0].coder is Coder.SURVEY) == wins


def test_shuffling_costs_only_in_the_time(workers):
    records = clouds.flight()
    shuffled = round_trip(np.random.default_rng(0).permutation(records), workers)
    # Echoes of one pulse share a time, so they stay shuffled.
    assert bytes_in(shuffled[1:]) < 1.25 * bytes_in(round_trip(records, workers)[1:])


def test_a_shuffled_survey_gets_the_smaller_coder(workers):
    records = np.random.default_rng(0).permutation(clouds.flight(4000))
    sizes = bytes_in(round_trip(records, workers)), size_without(records, workers)
    assert not Survey.of(records, None).is_clear()
    assert bytes_in(encode_tile(records, TileSettings(), MODELS, workers).chunks) == min(sizes)


def test_the_trial_of_a_shuffled_survey_is_as_dense_as_the_whole():
    records = np.random.default_rng(0).permutation(clouds.flight(60_000))
    sample = Survey.of(records, None).sample()
    south, north = sample["y"].min(), sample["y"].max()
    assert len(sample) > 0.6 * np.count_nonzero((south <= records["y"]) & (records["y"] <= north))


def test_free_order_puts_a_survey_back_in_order_of_time(tile_records):
    records = clouds.flight(6000)
    shuffled = puncta.Cloud.from_records(np.random.default_rng(0).permutation(records))
    data = puncta.encode(shuffled, reorder=True, effort="fast")
    assert puncta.decode(data).records.tobytes() == records.tobytes()
    tile_records(4000)
    data = puncta.encode(shuffled, reorder=True, effort="fast", verify=True)
    assert np.array_equal(np.sort(puncta.decode(data).records), np.sort(records))
    assert len(data) < 0.7 * len(puncta.encode(shuffled, effort="fast"))


def test_other_clouds_are_not_even_tried():
    for cloud in clouds.ball(), clouds.depth_view(), clouds.oriented():
        assert not may_be_survey(cloud.records)


def test_lossy_colour_leaves_the_other_fields_to_the_survey_coder():
    records = clouds.flight(4000)
    fields = {name: records[name] for name in ("gps_time", "bit_fields", "red", "green")}
    cloud = puncta.Cloud(
        puncta.Cloud.from_records(records).positions, blue=records["red"], **fields
    )
    decoded = puncta.decode(puncta.encode(cloud, attribute_quality=30, attribute_codec="raht"))
    for name in "x", "y", "z", "gps_time", "bit_fields":
        assert np.array_equal(decoded[name], cloud[name])


def test_threads_change_no_byte():
    cloud = puncta.Cloud.from_records(clouds.flight(31_000))
    one, two = (puncta.encode(cloud, effort="fast", threads=threads) for threads in (1, 2))
    assert one == two
    assert puncta.decode(one).records.tobytes() == cloud.records.tobytes()


@pytest.mark.parametrize(
    ("effort", "digest"),
    [("fast", "1845452f813e"), ("default", "89218063bcd8"), ("best", "44d5121643bb")],
)
def test_every_processor_writes_these_bytes(effort, digest, workers):
    chunks = round_trip(clouds.flight(3000), workers, effort)
    payloads = b"".join(chunk.payload for chunk in chunks if chunk.coder is Coder.SURVEY)
    assert hashlib.sha256(payloads).hexdigest()[:12] == digest


@settings(max_examples=40)
@given(
    st.integers(2, 400),
    st.sampled_from(["i1", "u2", "i4", "i8", "u8", "f4", "f8"]),
    st.sampled_from([0.02, 0.5, 1]),
    st.integers(0, 2**32),
)
def test_any_bits_come_back(workers, count, kind, share, seed):
    rng = np.random.default_rng(seed)
    records = np.zeros(count, [(name, kind) for name in "xyzv"] + [("time", "f8"), ("w", kind, 2)])
    for name in "xyzv":
        records[name] = np.arange(count) % 100
    records["time"] = np.arange(count) / 3
    raw = records.view("u1").reshape(count, -1)
    spoilt = rng.random(count) < share
    raw[spoilt] = rng.integers(0, 256, raw[spoilt].shape)
    if Survey.of(records, None):
        round_trip(records, workers)


def test_damaged_payloads_are_refused_or_decode_to_something(workers):
    records, rng, refused = clouds.flight(300), np.random.default_rng(0), 0
    chunks = [chunk for chunk in round_trip(records, workers) if chunk.coder is Coder.SURVEY]
    for _ in range(200):
        changed, at = [*chunks], rng.integers(len(chunks))
        data = bytearray(chunks[at].payload)
        data[rng.integers(min(len(data), 50))] = rng.choice([0, 1, 127, 255, rng.integers(256)])
        changed[at] = dataclasses.replace(chunks[at], payload=bytes(data))
        refused += 1
        with suppress(StreamError):
            decode_survey(changed, np.zeros_like(records), MODELS, workers)
            refused -= 1
    assert 20 < refused < 200


def test_real_surveys_are_a_quarter_under_laz(corpus):
    for name in "Megaplot.laz", "laspy_rgbnir_terrascan.laz":
        path = corpus / "test" / "survey" / name
        assert len(puncta.encode(puncta.read(path))) < 0.75 * path.stat().st_size
