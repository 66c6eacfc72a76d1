"""Lossy and exact attributes, given the frame before."""

from contextlib import suppress
from dataclasses import replace

import clouds
import numpy as np
import pytest
from scipy.spatial import cKDTree

import puncta
from puncta.attributes import lossy
from puncta.attributes.options import Options
from puncta.attributes.raht import batch, past, symbols
from puncta.attributes.raht.lessons import TRUTH, WEIGHT
from puncta.codec.field_chunks import FieldEncoder, attribute_order, decode_field_chunks
from puncta.codec.motion import reference_to
from puncta.codec.positions import position_columns
from puncta.errors import StreamError
from puncta.nn.lanes import LANES
from puncta.nn.models import Models
from puncta.nn.net import new_net
from puncta.stream.chunk import Coder, bytes_in
from puncta.values.matches import by_place
from puncta.values.nearest import nearest_among
from puncta.values.slabs import Slab
from puncta.workers import Workers

COLOURS = "red", "green", "blue"
SLIDE = np.array([[0.4], [-0.7], [0]])


@pytest.fixture(scope="module")
def workers():
    with Workers(2) as pool:
        yield pool


def models_for(effort="default"):
    return Models.for_effort(effort, lossy=True, predicted=True)


def cloth(frame, channels=3, side=70):
    """Positions, and a fine pattern from 0 to 1 that slides over them."""
    x, y = np.mgrid[:side, :side].reshape(2, -1)
    positions = np.stack([x, y, np.zeros_like(x)]).astype("f4")
    rng = np.random.default_rng(0)
    phases = (positions - frame * SLIDE).T @ rng.normal(0, 0.4, (3, 40)) + rng.uniform(0, 6, 40)
    values = np.sin(phases) @ (rng.normal(size=(40, 1)) + rng.normal(0, 0.3, (40, channels)))
    return positions.T, (0.5 + values.T / 36).clip(0, 1)


def painted(frame, side=70):
    positions, values = cloth(frame, side=side)
    colours = dict(zip(COLOURS, (255 * values).astype("u1"), strict=True))
    return puncta.Cloud(positions, **colours).records


def measured(frame):
    """Every other kind of group, with ranges that change from frame to frame."""
    positions, values = cloth(frame, 13)
    normals = values[:3] - [[0.5], [0.5], [0]]
    names = [*(f"f_dc_{n}" for n in range(3)), *(f"f_rest_{n}" for n in range(6))]
    fields = dict(zip(names, values[3:12] * 4 - 2, strict=True))
    fields |= dict(zip(("nx", "ny", "nz"), normals / np.linalg.norm(normals, axis=0), strict=True))
    fields["intensity"] = 900 * values[12]
    fields["intensity"][frame : frame + 2] = np.nan, -100 * frame
    return puncta.Cloud(positions, **{k: v.astype("f4") for k, v in fields.items()}).records


def code_lossy(records, reference, workers, models=None, quality=65):
    decoded, columns = records.copy(), position_columns(records)
    encoders = lossy.group_encoders(records, columns, Options(), workers, reference)
    return [
        e.start(decoded, quality, models or models_for(), workers)(0) for e in encoders
    ], decoded


def decode_lossy(chunks, records, reference, workers, models=None):
    columns = position_columns(records)
    lossy.decode_chunks(chunks, records, columns, models or models_for(), workers, reference)


def slabs_of(records, coder):
    return Slab.cut(len(records), position_columns(records) if coder is Coder.VALUES else [], True)


def code_exact(records, reference, workers, models=None, coder=Coder.VALUES):
    fields = dict.fromkeys(attribute_order(records.dtype) if coder is Coder.VALUES else range(3))
    given = slabs_of(records, coder), models or models_for(), workers, reference
    return FieldEncoder(coder, records, fields, *given).chunks(0), records


def decode_exact(chunks, records, reference, workers, models=None):
    for coder in Coder.ZSTD, Coder.SCAN, Coder.VALUES:
        given = slabs_of(records, coder), models or models_for(), workers, reference
        decode_field_chunks(chunks, coder, records, *given)


LOSSY, EXACT = (code_lossy, decode_lossy), (code_exact, decode_exact)


def moved(records, chunks, shift=SLIDE):
    reference = reference_to(records, chunks)
    return reference._replace(places=reference.places + shift)


def play(frames, coders, workers, models=None, shift=SLIDE, **settings):
    """Each frame's chunks and records, once a decoder with its own memory has agreed."""
    (code, decode), ours, theirs, results = coders, None, None, []
    for records in frames:
        chunks, decoded = code(records, ours, workers, models, **settings)
        received, copy = [replace(chunk, learnt={}) for chunk in chunks], decoded.copy()
        for field in {field for chunk in chunks for field in chunk.fields}:
            copy[copy.dtype.names[field]] = 0
        decode(received, copy, theirs, workers, models)
        assert copy.tobytes() == decoded.tobytes()
        ours, theirs = moved(decoded, chunks, shift), moved(copy, received, shift)
        results.append((chunks, decoded))
    return results


def error_of(records, decoded, names=COLOURS):
    return np.nanmean([np.square(records[name].astype(float) - decoded[name]) for name in names])


def test_the_nearest_points_of_another_cloud_are_those_that_a_tree_finds():
    places = np.zeros((2, 3001, 4), "f4")
    places[..., :2] = np.random.default_rng(0).uniform(0, 100, (2, 3001, 2))
    found = nearest_among(places[0], places[1], 6)[:3001, 0]
    assert np.mean(found == cKDTree(places[1]).query(places[0])[1]) > 0.97


def test_a_ramp_is_carried_over_between_the_points():
    records = painted(0)
    matches = by_place(position_columns(records), moved(records, []))
    table, result = np.zeros((2, len(records), 4), "f4")
    table[:, 0] = records["x"][matches.rows]
    matches.blended(table, result)
    assert np.median(np.abs(result[:, 0] - (records["x"] - SLIDE[0]))) < 0.1


@pytest.mark.parametrize(("effort", "quality"), [("fast", 45), ("fast", 65), ("default", 65)])
def test_moving_colour_takes_under_half_the_bytes_at_the_same_error(effort, quality, workers):
    frames = [painted(frame) for frame in range(3)]
    (key, first), _, (chunks, last) = play(
        frames, LOSSY, workers, models_for(effort), quality=quality
    )
    assert bytes_in(chunks) < bytes_in(key) / 2
    assert error_of(frames[2], last) < 1.25 * error_of(frames[0], first)


def test_every_group_is_predicted_though_its_span_changes(workers):
    frames = [measured(0), measured(1)]
    (keys, first), (chunks, last) = play(frames, LOSSY, workers)
    assert len(chunks) == 4
    for key, chunk in zip(keys, chunks, strict=True):
        names = [first.dtype.names[field] for field in key.fields]
        assert len(chunk.payload) < 0.7 * len(key.payload)
        assert error_of(frames[1], last, names) < 1.5 * error_of(frames[0], first, names)


def test_errors_do_not_pile_up(workers):
    reference = None
    for frame in range(80):
        records = painted(frame / 8, side=40)
        chunks, decoded = code_lossy(records, reference, workers, quality=45)
        reference = moved(decoded, chunks, SLIDE / 8)
    alone = code_lossy(records, None, workers, quality=45)[1]
    assert error_of(records, decoded) < 1.35 * error_of(records, alone)


@pytest.mark.parametrize("coders", [LOSSY, EXACT], ids=["lossy", "exact"])
def test_what_stays_still_costs_almost_nothing(coders, workers):
    frames = [painted(0) for _ in range(3)]
    frames[2]["green"][:40] += 30
    (key, first), (still, second), (touched, _) = play(frames, coders, workers, shift=0)
    assert sum(len(chunk.payload) for chunk in still) < 30
    assert error_of(frames[0], second) <= 1.001 * error_of(frames[0], first)
    assert bytes_in(touched) < bytes_in(key) / 8


def test_a_rate_is_guessed_with_the_frame_before_in_mind(workers):
    records, reference = painted(1), moved(*code_lossy(painted(0), None, workers)[::-1])
    alone, predicted = (
        lossy.group_encoders(records, position_columns(records), Options(), workers, each)[0]
        for each in (None, reference)
    )
    assert predicted.summary.estimated_bytes(65) < 0.6 * alone.summary.estimated_bytes(65)


@pytest.mark.parametrize("effort", ["fast", "default", "best"])
def test_exact_colour_gains_from_the_frame_before(effort, workers, monkeypatch):
    monkeypatch.setattr("puncta.values.further.FEWEST_POINTS", 0)
    coded = play([painted(frame) for frame in range(4)], EXACT, workers, models_for(effort))
    assert bytes_in(coded[-1][0]) < 0.9 * bytes_in(coded[0][0])


def test_vertices_follow_their_own_rows(workers):
    rng = np.random.default_rng(1)
    start = rng.integers(0, 5000, (3000, 3))
    sway = np.rint(20 * np.sin(np.arange(3000) / 100))[:, None]
    frames = [puncta.Cloud(((start + n * sway) / 1000).astype("f4")).records for n in range(2)]
    (key, _), (chunks, _) = play(frames, EXACT, workers, coder=Coder.SCAN)
    assert bytes_in(chunks) < bytes_in(key) / 8


@pytest.mark.parametrize("make", [clouds.oriented, clouds.depth_view])
def test_split_fields_and_floats_are_exact_after_a_small_change(make, workers):
    first = make().records
    second = first.copy()
    second[:200] = first[200:400]
    play([first, second, second[::2].copy()], EXACT, workers, shift=0)


def odd_references():
    records, rng = painted(0), np.random.default_rng(2)
    usual, count = reference_to(records, []), len(records)
    floats = records.astype([(name, "f4") for name in records.dtype.names])
    floats["red"][::3], floats["blue"] = np.inf, np.nan
    noise = records.copy()
    for name in COLOURS:
        noise[name] = rng.integers(0, 256, count)
    return {
        "one point": reference_to(records[:1], []),
        "no colour": reference_to(puncta.Cloud(cloth(0)[0]).records, []),
        "other types": reference_to(floats, []),
        "noise": reference_to(noise, []),
        "far away": usual._replace(places=usual.places + 1e200),
        "no places": usual._replace(places=usual.places * np.nan),
        "one place": usual._replace(places=usual.places * 0),
    }


@pytest.mark.parametrize("coders", [LOSSY, EXACT], ids=["lossy", "exact"])
def test_a_useless_frame_before_costs_next_to_nothing(coders, workers):
    (code, decode), records = coders, painted(1)[:2500]
    alone = bytes_in(code(records, None, workers)[0])
    for name, reference in odd_references().items():
        chunks, decoded = code(records, reference, workers)
        decode(chunks, copy := records.copy(), reference, workers)
        assert copy.tobytes() == decoded.tobytes(), name
        assert bytes_in(chunks) < 1.05 * alone, name


@pytest.mark.parametrize("coders", [LOSSY, EXACT], ids=["lossy", "exact"])
def test_damage_or_the_wrong_frame_before_is_an_error_at_worst(coders, workers):
    (code, decode), rng = coders, np.random.default_rng(3)
    records, reference = painted(1, side=30), moved(painted(0, side=30), [])
    chunks = code(records, reference, workers)[0]
    with pytest.raises(StreamError, match="frame before"):
        decode(chunks, records.copy(), None, workers)
    for other in odd_references().values():
        with suppress(StreamError):
            decode(chunks, records.copy(), other, workers)
    for at in range(30):
        payload = bytearray(chunks[0].payload)
        payload[at % len(payload)] = rng.integers(256)
        with suppress(StreamError):
            damaged = [replace(chunks[0], payload=bytes(payload)), *chunks[1:]]
            decode(damaged, records.copy(), reference, workers)


@pytest.mark.parametrize("coder", [Coder.RAHT, Coder.RAHT_RLGR])
def test_a_preview_gives_each_point_the_mean_of_its_cell(coder, workers):
    records = painted(0, side=64)
    columns, preview = position_columns(records), records.copy()
    (encoder,) = lossy.group_encoders(records, columns, Options(coder), workers)
    chunk = encoder.start(records.copy(), 85, models_for(), workers)(0)
    lossy.decode_chunks([chunk], preview, columns, models_for(), workers, cell=5.0)
    cells, truth = (each["green"].reshape(16, 4, 16, 4) for each in (preview, records))
    assert (cells == cells[:, :1, :, :1]).all()
    assert np.abs(cells[:, 0, :, 0] - truth.mean(axis=(1, 3))).mean() < 1.5


def test_adaptation_follows_the_gradient_of_the_gated_loss():
    torch = pytest.importorskip("torch")
    from puncta.training.raht_inter import gated_loss

    net = new_net(models_for()["raht-lead-inter"], past.INTER_INPUTS, (past.INTER_OUTPUTS,))
    rng, lesson = np.random.default_rng(7), batch.new_batch(past.INTER_LESSON_ROWS).lesson
    net.units[:], lesson[:] = rng.normal(size=net.units.shape), rng.normal(0, 0.5, lesson.shape)
    lesson[WEIGHT], lesson[symbols.SIZE] = 1, rng.integers(0, 6, LANES)
    lesson[[symbols.NEGATIVE, past.IS_HELD]] = rng.integers(0, 2, (2, LANES))
    outputs = net.units[net.output :][: past.INTER_OUTPUTS]
    opening = 1 / (1 + np.exp(-outputs[past.GATE]))
    gate = ((opening - 0.5) * past.GATE_REACH + 0.5).clip(lesson[past.IS_HELD], 1)
    taps = lesson[batch.FIRST_TAP : past.PAST_DETAIL].copy()
    taps[: batch.TAPS] -= gate * lesson[past.PAST_TAPS :]
    guess = (outputs[symbols.SYMBOL_OUTPUTS : past.GATE] * taps).sum(0) * past.KERNEL_GAIN
    lesson[batch.MISS] = lesson[TRUTH] - guess - gate * lesson[past.PAST_DETAIL]
    past.blame_gated(net, lesson)
    tensor = torch.tensor(outputs.T, requires_grad=True)
    gated_loss(tensor, torch.tensor(lesson.T)).sum().backward()
    assert pytest.approx(tensor.grad.numpy(), abs=2e-3) == net.errors[net.output :].T
