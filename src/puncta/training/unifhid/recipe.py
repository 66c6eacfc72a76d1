"""`puncta train --recipe unifhid`: the backbone, and then the causal head that reads it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from puncta.codec.output import new_file
from puncta.geometry.unifhid.descent import BACKBONE, HEAD
from puncta.nn.models import Model, Models
from puncta.training.checkpoint import Checkpoint, best_device
from puncta.training.losses import occupancy_loss
from puncta.training.trainer import Course, Trainer
from puncta.training.unifhid.backbone import Backbone, untrained_backbone
from puncta.training.unifhid.clouds import Clouds
from puncta.training.unifhid.head import SCHEDULE, WIDTHS, Examples
from puncta.training.widening import widened

BACKBONE_COURSE = Course(rounds=45, clouds=0, steps=1000, batch=1, rate=2.5e-3)
HEAD_COURSE = Course(rounds=24, clouds=20, steps=1500, batch=2048, rate=2e-3)


def train_unifhid(
    corpus: Path,
    target: Path,
    changes: Mapping[str, int],
    threads: int | None,
    say: Callable[[str], None],
) -> None:
    """Resumes from two checkpoints beside `target`. `changes` apply to both courses."""
    clouds, device, course = Clouds(corpus), best_device(), replace(BACKBONE_COURSE, **changes)
    paths = [target.with_suffix(f".{part}.checkpoint") for part in ("backbone", "head")]
    backbone = Backbone(untrained_backbone(), clouds, device)
    checkpoint = Checkpoint(paths[0], [repr(course)], backbone.parts(), device)
    while checkpoint.done < course.rounds:
        report = backbone.study(course, checkpoint.done)
        checkpoint.finish_round()
        means = ", ".join(f"{name} {mean:.3f}" for name, mean in report.items())
        say(f"backbone, round {checkpoint.done} of {course.rounds}: {means}")

    nets, course = {BACKBONE: backbone.weights()}, replace(HEAD_COURSE, **changes)
    start = {HEAD: widened(Models.for_effort("default")["octree"], WIDTHS, SCHEDULE)}
    trainer = Trainer({HEAD: start}, {HEAD: occupancy_loss}, course, paths[1])
    examples = Examples(clouds, Model.of(nets))
    for report in trainer.run(examples.draw, threads, examples.code):
        say(
            f"head, round {trainer.done} of {course.rounds}: {min(report.values()):.3f} bits a node"
        )
    with new_file(target, force=True) as file:
        file.write(Model.of({**nets, **trainer.nets()[HEAD]}).data)
    for path in paths:
        path.unlink()
