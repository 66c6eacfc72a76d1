"""Sequences as users meet them: frames, names, seeking, rates and recordings."""

import json
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import laspy
import numpy as np
import pytest

import puncta
from puncta.codec import motion, sequence_rate
from puncta.codec.sources import FileSource

FAST = {"effort": "fast"}


def wave(time, side=48):
    """A coloured sheet that slides one voxel a frame."""
    x, y = np.mgrid[:side, :side].reshape(2, -1)
    z = np.rint(20 + 8 * np.sin(x / 7) * np.cos(y / 5))
    grain = np.random.default_rng(0).integers(0, 40, (3, len(x)))
    red, green, blue = (np.stack([3 * x, 3 * y, 6 * z]) + grain).astype(np.uint8)
    xyz = np.stack([x + time, y, z], 1).astype("f4")
    return puncta.Cloud(xyz, red=red, green=green, blue=blue)


def same(first, second):
    return (first.records.dtype, first.records.tobytes()) == (
        second.records.dtype,
        second.records.tobytes(),
    )


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


@pytest.fixture
def take(folder):
    """Eleven frames, f1.ply to f11.ply."""
    Path("frames").mkdir()
    for time in range(1, 12):
        puncta.write(f"frames/f{time}.ply" + ".gz" * (time == 3), wave(time))
    return [f"f{time}.ply" for time in range(1, 12)]


def test_a_folder_comes_back_in_natural_order_under_its_names(cli, take):
    status, out, _ = cli("encode", "frames", "-o", "take.pnc", "--key-interval", 4, "--verify")
    assert status == 0
    assert "11 frames" in out
    info = json.loads(cli("info", "take.pnc", "--json").out)
    parts = [info[f"{part}_bytes"] for part in ("geometry", "attribute", "order", "overhead")]
    assert sum(parts) == info["bytes"] == Path("take.pnc").stat().st_size
    assert (info["frames"], info["key_frames"], info["points"]) == (11, 3, 11 * 48 * 48)
    assert puncta.open("take.pnc").names == take
    assert cli("decode", "take.pnc").status == 0
    assert (names_in("take")) == sorted(take)
    assert Path("take/f10.ply").read_bytes() == Path("frames/f10.ply").read_bytes()
    assert cli("verify", "take.pnc", "--against", "frames")[::2] == (0, "")
    puncta.write("frames/f12.ply", wave(12))
    assert "lacks 1 of" in cli("verify", "take.pnc", "--against", "frames").err
    puncta.write("frames/f5.ply", wave(0), force=True)
    assert "frame 4: differs" in cli("verify", "take.pnc", "--against", "frames").err


@pytest.mark.parametrize(
    ("frames", "numbers"), [("5:7", [6, 7]), ("-2:", [10, 11]), ("::5", [1, 6, 11]), ("2", [3])]
)
def test_frames_are_a_python_slice(cli, take, frames, numbers):
    puncta.encode_file("frames", "take.pnc", key_interval=4, **FAST)
    assert cli("decode", "take.pnc", "--frames", frames, "-o", "out").status == 0
    assert (names_in("out")) == sorted(f"f{number}.ply" for number in numbers)
    assert all(same(puncta.read(f"out/f{n}.ply"), wave(n)) for n in numbers)


def test_one_frame_may_go_to_a_file_and_several_may_not(cli, take):
    puncta.encode_file("frames", "take.pnc", **FAST)
    assert cli("decode", "take.pnc", "--frames", "3", "-o", "one.pcd").status == 0
    assert np.array_equal(puncta.read("one.pcd").positions, wave(4).positions)
    for arguments, cause in [
        (("-o", "all.ply"), "11 frames need a folder"),
        (("--frames", "2:4", "-o", "cut.pnc"), "unknown format"),
        (("--frames", "20:"), "none of its 11 frames"),
        (("--frames", "a:b"), "frames must be"),
    ]:
        status, _, err = cli("decode", "take.pnc", *arguments)
        assert (status, cause in err) == (1, True), err
    with pytest.raises(puncta.SettingsError, match="11 frames"):
        puncta.read("take.pnc")


@pytest.mark.parametrize("loss", [{}, {"quality": 50}, {"attribute_quality": 50}])
def test_seeking_equals_decoding_from_the_start(loss):
    data = puncta.encode([*map(wave, range(7))], key_interval=3, verify=True, **FAST, **loss)
    in_order = list(puncta.open(data))
    with puncta.open(data) as frames:
        for number in (5, 1, 1, 6, 2, 4, -1, 0):
            assert same(frames[number], in_order[number])
        assert all(map(same, frames[::-2], in_order[::-2]))
        frames[3].records["x"] += 1  # a caller's own copy
        assert same(frames[4], in_order[4])
        with pytest.raises(IndexError):
            frames[7]


def test_the_stream_depends_neither_on_threads_nor_on_how_the_frames_arrive():
    frames, settings = [*map(wave, range(7))], {"key_interval": 2, "quality": 60, **FAST}
    data = puncta.encode(frames, threads=1, **settings)
    assert puncta.encode(frames, threads=5, **settings) == data
    assert puncta.encode(iter(frames), **settings) == data


@pytest.mark.parametrize("loss", [{}, {"quality": 60}, {"reorder": True}])
def test_a_still_scene_costs_almost_nothing(mesh, loss):
    settings = {"allow_loss": True, "verify": True, **FAST, **loss}
    one, nine = (len(puncta.encode([mesh] * count, **settings)) for count in (1, 9))
    assert (nine - one) / 8 < 90 < one / 4


def test_an_unrelated_frame_is_coded_alone(hill):
    noise = np.random.default_rng(0).normal(size=(2500, 3)) * 1e3 + 1e5
    frames = [hill, puncta.Cloud(noise), hill]
    assert (
        len(puncta.encode(frames, **FAST))
        <= len(puncta.encode(frames, key_interval=1, **FAST)) + 64
    )


@pytest.mark.parametrize("loss", [{}, {"quality": 70}, {"bpp": 12}])
def test_frames_may_differ_in_size_box_and_fields_or_be_empty(hill, tile_records, loss):
    tile_records(1500)
    empty = puncta.Cloud(np.zeros((0, 3), "f4"))
    bare = puncta.Cloud(hill.positions.astype("i2"), label=np.arange(len(hill)) % 3)
    far = puncta.Cloud(hill.positions[:900] * 1e-3 + 5e3, red=hill["red"][:900].astype("f4"))
    unplaced = puncta.Cloud.from_records(np.arange(700).astype([("count", "u2")]))
    holed = puncta.Cloud(np.where(hill.positions == 20, np.nan, hill.positions))
    frames = [empty, hill, wave(1), bare, empty, far, unplaced, hill, holed, holed, wave(2, 9)]
    data = puncta.encode(frames, verify=True, **FAST, **loss)
    decoded = list(puncta.open(data))
    assert [cloud.fields for cloud in decoded] == [cloud.fields for cloud in frames]
    assert loss or all(map(same, decoded, frames))


def test_a_sequence_may_have_no_frames():
    assert (len(puncta.open(data := puncta.encode([]))), puncta.verify(data).frames) == (0, 0)


def test_an_unreadable_frame_is_named(cli, take):
    Path("frames/f7.ply").write_bytes(Path("frames/f7.ply").read_bytes()[:-100])
    status, _, err = cli("encode", "frames", "-o", "take.pnc", "--effort", "fast")
    assert (status, err.count("\n"), "frames/f7.ply: " in err) == (1, 1, True)
    assert names_in(".") == ["frames"]


def test_frames_of_one_name_stay_apart(cli, take):
    assert cli("encode", *["frames/f1.ply"] * 3, "-o", "take.pnc").status == 0
    assert puncta.open("take.pnc").names == ["f1.ply", "f1-2.ply", "f1-3.ply"]


def test_nothing_is_written_if_one_frame_s_file_exists(cli, take):
    puncta.encode_file("frames", "take.pnc", **FAST)
    Path("out").mkdir()
    Path("out/f9.ply").write_text("mine")
    assert "f9.ply: already exists" in cli("decode", "take.pnc", "-o", "out").err
    assert names_in("out") == ["f9.ply"]


@pytest.mark.parametrize("is_sampled", [False, True])
@pytest.mark.parametrize("rest", [{}, {"geometry_quality": "exact"}])
def test_a_rate_is_met_over_the_whole_sequence(monkeypatch, is_sampled, rest):
    monkeypatch.setattr(sequence_rate, "FEWEST_SAMPLED", 5 if is_sampled else 99)
    monkeypatch.setattr(sequence_rate, "STRETCH_FRAMES", 2)
    frames = [wave(time, 40 + 4 * time) for time in range(6)]
    info = puncta.info(puncta.encode(frames, bpp=3, key_interval=3, **FAST, **rest))
    assert 0.95 * 3 <= 8 * info.bytes / info.source_points <= 3


def test_memory_stays_flat(folder):
    def peak(count):
        tracemalloc.start()
        with puncta.open(f"{count}.pnc", "w", key_interval=1000, **FAST) as take:
            for time in range(count):
                take.append(wave(time))
        assert sum(map(len, puncta.open(f"{count}.pnc"))) == count * 48 * 48
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(3)
    assert peak(40) < peak(8) + 8 * wave(0).records.nbytes


def test_a_recording_takes_clouds_and_files_and_goes_on_later(take):
    reused = wave(0)
    with puncta.open("log.pnc", "w", verify=True, **FAST) as log:
        for _ in range(3):
            log.append(reused)
            reused.records["x"] += 1
        for mode in "aw":
            with pytest.raises(puncta.PunctaError, match="another recording"):
                puncta.open("log.pnc", mode, force=True)
        with pytest.raises(OSError):
            log.append("missing.ply")
        log.append("frames/f3.ply.gz")
    with pytest.raises(puncta.PunctaError, match="already exists"):
        puncta.open("log.pnc", "w")
    with puncta.open("log.pnc", "a", **FAST) as log:
        log.append(wave(4), "last.ply")
        assert len(log) == 5
    with puncta.open("log.pnc") as frames:
        assert frames.names == ["000000.ply", "000001.ply", "000002.ply", "f3.ply", "last.ply"]
        assert all(map(same, frames, map(wave, range(5))))


def test_a_frame_that_fails_leaves_the_recording_whole(folder, mesh):
    with puncta.open("log.pnc", "w", quality=50, **FAST) as log:
        log.append(wave(0))
        with pytest.raises(puncta.SettingsError, match="frame 1: lossy geometry cannot keep"):
            log.append(mesh)
        log.append(wave(1))
    assert puncta.verify("log.pnc", [wave(0), wave(1)]).frames == 2


KILLED = """
import os, signal, sys
import puncta
from puncta.codec import frame_encoder
from test_sequences import wave

def half_of(file, start, end):
    file.seek(start)
    yield file.read((end - start) // 2)
    log._file.flush()
    os.kill(os.getpid(), signal.SIGKILL)

log = puncta.open(sys.argv[1], "w", effort="fast")
for time in range(3):
    log.append(wave(time))
frame_encoder.blocks_between = half_of
log.append(wave(9, 60))
"""


def test_a_writer_killed_in_mid_frame_keeps_every_finished_one(cli, folder):
    command = [sys.executable, "-c", KILLED, folder / "log.pnc"]
    assert subprocess.run(command, cwd=Path(__file__).parent).returncode == -signal.SIGKILL
    status, _, err = cli("decode", "log.pnc")
    assert (status, "cut short" in err, "--salvage" in err) == (1, True, True)
    status, _, err = cli("decode", "log.pnc", "--salvage")
    assert (status, "any frames from 3 on" in err) == (0, True)
    assert all(same(puncta.read(f"log/00000{time}.ply"), wave(time)) for time in range(3))
    assert len(names_in("log")) == 3
    with puncta.open("log.pnc", "a", **FAST) as log:
        log.append(wave(3))
    assert puncta.verify("log.pnc", [*map(wave, range(4))]).frames == 4


@pytest.mark.parametrize("loss", [{}, {"bpp": 5, "geometry_quality": "exact"}])
def test_a_generator_may_reuse_its_arrays(loss):
    def frames():
        cloud = wave(0)
        for _ in range(3):
            yield cloud
            cloud.records["x"] += 5

    data = puncta.encode(frames(), **FAST, **loss)
    assert [cloud["x"].min() for cloud in puncta.open(data)] == [0, 5, 10]


def test_a_recording_refuses_a_file_that_is_still_growing_and_keeps_none_of_it(take, monkeypatch):
    with puncta.open("log.pnc", "w", **FAST) as log:
        log.append("frames/f1.ply")
        before = Path("log.pnc").read_bytes()
        monkeypatch.setattr(FileSource, "_size_and_time", lambda _: object())
        with pytest.raises(puncta.FormatError, match="it changed"):
            log.append("frames/f2.ply")
        assert Path("log.pnc").read_bytes() == before


def test_a_repeated_tile_lies_where_its_own_frame_puts_it(folder):
    for number in range(2):
        las = laspy.create(point_format=0)
        las.change_scaling([1, 1, 1], [1000 * number, 0, 0])
        las.X, las.Y, las.Z = wave(0).positions.astype("i4").T
        las.write(f"{number}.las")
    info = puncta.encode_file(["0.las", "1.las"], "take.pnc", fields="x,y,z", **FAST).info
    assert (info.key_frames, info.box[0], info.box[3]) == (1, 0, 1047)


@pytest.mark.parametrize("loss", [{}, {"bpp": 200}])
def test_a_model_of_one_s_own_may_be_for_predicted_frames_alone(loss):
    model = Path(puncta.__file__).parent / "models" / "octree-inter-default.safetensors"
    data = puncta.encode([*map(wave, range(3))], model=model, verify=True, **FAST, **loss)
    assert puncta.info(data).key_frames == 1
    with pytest.raises(puncta.SettingsError, match="none of the model's nets"):
        puncta.encode(wave(0), model=model, **FAST)


@pytest.mark.parametrize("is_bent", [False, True])
def test_fast_effort_searches_a_large_frame_s_colours_only_if_it_stood_still(monkeypatch, is_bent):
    monkeypatch.setattr(motion, "FEWEST_UNSEARCHED", 1000)
    reference = motion.reference_to(wave(0).records, [])
    moved = reference._replace(places=reference.places * (1 + is_bent / 9) + 2)
    assert np.isnan(motion.for_exact_fields(moved, "fast").places).all() == is_bent
    assert motion.for_exact_fields(moved, "default") is moved
    bent = puncta.Cloud.from_records(wave(1).records.copy())
    bent.records["z"] += np.rint(bent["x"] * is_bent / 12)
    assert puncta.info(puncta.encode([wave(0), bent], verify=True, **FAST)).key_frames == 1
