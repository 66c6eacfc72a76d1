from dataclasses import replace
from pathlib import Path

import clouds
import numpy as np
import pytest

import puncta
from puncta.codec.tile import TileSettings
from puncta.errors import SettingsError
from puncta.geometry import octree
from puncta.nn.lanes import LANES, aligned
from puncta.nn.models import Model, Models, shipped_models
from puncta.nn.net import new_net, predict
from puncta.stream.range_coder import finish, new_encoder
from puncta.values import mixture
from puncta.values.morton import morton_codes

torch = pytest.importorskip("torch")

from puncta.training import losses, recipes  # noqa: E402
from puncta.training.student import Student  # noqa: E402
from puncta.training.trainer import Trainer, as_lessons, collect  # noqa: E402

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("name", "cloud"), [("space", clouds.ball), ("records", clouds.depth_view)]
)
def test_the_engine_and_torch_agree_on_outputs_and_gradients(name, cloud):
    weights = Models.for_effort("default")[name]
    example = cloud().records, TileSettings()
    run = collect({name: weights}, lambda rng: example, range(1), 1)[name][0]
    batch, inputs = run.batches[run.counts[1] // 2], weights.layers[0].shape[1]
    net, lesson = new_net(weights, inputs, (40,)), batch[inputs:].copy()
    net.units[:inputs] = batch[:inputs]
    shape = aligned((mixture.MIXTURE_ROWS, LANES))
    predict(net)
    mixture.shape_mixture(net, lesson, shape)
    mixture.blame(net, lesson, shape)

    outputs = Student(weights, losses.value_loss, CPU)(torch.tensor(batch.T), torch.zeros(LANES, 8))
    np.testing.assert_allclose(net.units[net.output :].T, outputs.detach(), atol=1e-3)
    loss = losses.value_loss(outputs, torch.tensor(lesson.T)).sum()
    expected = torch.autograd.grad(loss, outputs)[0].clamp(-6, 6)
    assert expected.abs().max() > 0.1
    np.testing.assert_allclose(net.errors[net.output :].T, expected, atol=0.01, rtol=0.01)


def test_the_octree_loss_is_the_size_of_the_stream():
    weights = Models.for_effort("default")["octree"]
    frozen = weights._replace(schedule=np.array([0, 1, 1, 1, 1], "f4"))
    models = Models([Model.of({"octree": frozen})])
    models.collected = {"octree": []}
    codes = np.sort(morton_codes(clouds.ball(32).positions.T))
    coder, _ = octree.code_tree(new_encoder(), models, octree.masks_of(codes, 6), len(codes))
    samples, inputs, _ = as_lessons(models.collected["octree"], octree.INPUTS, CPU)
    outputs = Student(frozen, losses.occupancy_loss, CPU)(samples, torch.zeros(len(samples), 8))
    nats = losses.occupancy_loss(outputs, samples[:, inputs:]).sum().item()
    assert nats / np.log(256) == pytest.approx(len(finish(coder)), abs=4)


def test_shipped_models_have_their_recipes_shapes():
    for model, shapes in recipes.EXACT_SHAPES.items():
        for name, (widths, schedule) in shapes.items():
            net = shipped_models()[model].nets[name]
            assert (net.layers[0].shape[1], *map(len, net.layers)) == widths
            assert np.array_equal(net.schedule, np.array(schedule, "f4"))


@pytest.fixture
def own(folder):
    Path("own").mkdir()
    for name in "notes.md", "notes.txt", "days.csv":
        Path("own", name).write_text("day,weather\n1,2\n")
    puncta.write("own/ball.ply", clouds.ball(30))
    return Path("own")


def test_a_fine_tuned_model_travels_in_the_stream_and_codes_smaller(own, cli):
    outcome = cli(
        "train", own, "-o", "m", "--effort", "fast", "--rounds", 2, "--steps", 150, "--clouds", 1
    )
    assert (outcome.status, outcome.out.count("round")) == (0, 2)
    puncta.write("other.ply", clouds.ball(33))
    assert (
        cli("encode", "other.ply", "-o", "own.pnc", "--effort", "fast", "--model", "m").status == 0
    )
    assert cli("encode", "other.ply", "-o", "shipped.pnc", "--effort", "fast").status == 0
    tuned, shipped = puncta.info("own.pnc"), puncta.info("shipped.pnc")
    assert tuned.attribute_bytes < 0.98 * shipped.attribute_bytes
    assert not Path("m.checkpoint").exists()


@pytest.mark.parametrize(("effort", "nets"), [("fast", {"octree"}), ("best", set())])
def test_fine_tuning_takes_the_nets_that_code_the_files(own, effort, nets):
    assert set(recipes.fine_tuning(own, effort, False).start[effort]) == {"space", "records", *nets}


def test_resuming_gives_the_model_of_an_unbroken_run(own):
    plan = recipes.fine_tuning(own, "fast", False)
    course = replace(plan.course, rounds=2, clouds=1, steps=5)

    def trainer(name, course=course):
        return Trainer(plan.start, plan.losses, course, Path(name))

    unbroken = trainer("a")
    assert len(list(unbroken.run(plan.draw))) == 2
    next(trainer("b").run(plan.draw))
    resumed = trainer("b")
    assert len(list(resumed.run(plan.draw))) == 1
    digests = [
        Model.of(nets["fast"]).digest for nets in (unbroken.nets(), resumed.nets(), plan.start)
    ]
    assert digests[0] == digests[1] != digests[2]
    with pytest.raises(SettingsError, match="not from this training"):
        trainer("b", replace(course, steps=6))


def test_the_recipe_runs_on_the_corpus(corpus, folder, cli):
    counts = "--rounds", 1, "--clouds", 2, "--steps", 2
    assert cli("train", corpus / "train", "--recipe", "exact", "-o", "out", *counts).status == 0
    assert set(Model.load(Path("out/fast.safetensors")).nets) == {"octree", "space", "records"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing", "-o", "m"], "missing: No such file"),
        (["own", "-o", "own/ball.ply"], "already exists"),
        (["own", "-o", "m", "--recipe", "soup"], "--recipe is one of"),
    ],
)
def test_bad_requests_get_one_line(own, cli, arguments, cause):
    outcome = cli("train", *arguments)
    assert (outcome.status, outcome.err.count("\n")) == (1, 1)
    assert cause in outcome.err
