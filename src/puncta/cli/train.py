"""`puncta train`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from puncta.cli import terminal
from puncta.cli.options import Effort, Force, Threads, output_path
from puncta.errors import SettingsError

Count = Annotated[int | None, Option(metavar="N", min=1, help="In place of the usual number.")]


def train(
    folder: Annotated[
        Path, Argument(metavar="FOLDER", help="Your point clouds, or with --recipe the corpus.")
    ],
    output: Annotated[
        str, Option("--output", "-o", metavar="OUT", help="The model, or with --recipe a folder.")
    ],
    effort: Effort = "default",
    reorder: Annotated[bool, Option("--reorder", help="Fine-tune for use with --reorder.")] = False,
    recipe: Annotated[
        str | None, Option(metavar="NAME", help="Rebuild shipped models from nothing.")
    ] = None,
    rounds: Count = None,
    clouds: Count = None,
    steps: Count = None,
    threads: Threads = None,
    force: Force = False,
) -> None:
    """Fine-tune a model for --model on your own files. Run it again to resume."""
    from puncta.attributes.lvac.coder import MODEL as LVAC
    from puncta.codec.output import check_target, new_file
    from puncta.codec.settings import Settings
    from puncta.nn.models import Model

    Settings.parse(effort=effort, threads=threads)
    with terminal.needing("train"):
        from puncta.training import lvac, recipes
        from puncta.training.trainer import Trainer
        from puncta.training.unifhid.recipe import BACKBONE, train_unifhid

    if recipe == LVAC:
        output_path(output, is_folder=True)
        target, finished = Path(output, f"{recipe}.safetensors"), {}
        check_target(target, force=force)
        for name, net in lvac.lvac_nets(
            folder, clouds or lvac.CLOUDS, steps or lvac.STEPS, threads
        ):
            finished[name] = net
            terminal.say(f"trained {name}")
        with new_file(target, force=force) as file:
            file.write(Model.of(finished).data)
        terminal.say(f"wrote {target}")
        return
    counts = {"rounds": rounds, "clouds": clouds, "steps": steps}
    changes = {name: count for name, count in counts.items() if count}
    if recipe == BACKBONE:
        output_path(output, is_folder=True)
        check_target(target := Path(output, f"{recipe}.safetensors"), force=force)
        train_unifhid(folder, target, changes, threads, terminal.say)
        terminal.say(f"wrote {target}")
        return
    if recipe is None:
        plan = recipes.fine_tuning(folder, effort, reorder)
        targets, checkpoint = [Path(output)], Path(f"{output}.checkpoint")
    elif recipe in recipes.RECIPES:
        plan = recipes.RECIPES[recipe](folder)
        output_path(output, is_folder=True)
        targets = [Path(output, f"{model}.safetensors") for model in plan.start]
        checkpoint = Path(output, f"{recipe}.checkpoint")
    else:
        known = ", ".join([*recipes.RECIPES, LVAC, BACKBONE])
        raise SettingsError(f"--recipe is one of {known}, not {recipe!r}")
    for target in targets:
        check_target(target, force=force)

    course = replace(plan.course, **changes)
    trainer = Trainer(plan.start, plan.losses, course, checkpoint)
    for losses in trainer.run(plan.draw, threads, plan.coder):
        bits = ", ".join(f"{net} {loss:.3f}" for net, loss in losses.items())
        terminal.say(f"round {trainer.done} of {course.rounds}, bits a sample: {bits}")
    for target, nets in zip(targets, trainer.nets().values(), strict=True):
        with new_file(target, force=force) as file:
            file.write(Model.of(nets).data)
        terminal.say(f"wrote {target}")
    checkpoint.unlink()
