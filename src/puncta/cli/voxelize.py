"""`puncta voxelize`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import puncta
from puncta.cli import terminal
from puncta.cli.options import Force, output_path
from puncta.codec.names import output_name
from puncta.codec.output import check_target
from puncta.errors import SettingsError


def voxelize(
    sources: Annotated[
        list[Path], Argument(metavar="MESH...", help="GLB, OBJ, PLY, STL or OFF, gzipped or not.")
    ],
    output: Annotated[
        str,
        Option("--output", "-o", metavar="OUT", help="A file for all, or a folder for one each."),
    ],
    bits: Annotated[int, Option(metavar="N", help="The grid has 2^N voxels a side.")] = 10,
    force: Force = False,
) -> None:
    """Turn meshes into coloured voxels, on one grid."""
    from puncta.meshes import Mesh, MeshFiles, voxelize_on_shared_grid

    destination = output_path(output, is_folder=not Path(output).suffix)
    targets = [output_name(source, destination, ".ply") for source in sources]
    if not Path(output).is_dir():
        targets = targets[:1]
    for target in targets:
        check_target(target, force=force, inputs=sources)
        if targets.count(target) > 1:
            raise SettingsError(f"several meshes would become {target}")
    meshes = MeshFiles(sources)
    clouds = voxelize_on_shared_grid(meshes if targets[1:] else [Mesh.joined([*meshes])], bits)
    for target, records in zip(targets, clouds, strict=True):
        puncta.write(target, puncta.Cloud.from_records(records), force=force)
        terminal.say(f"{target}: {terminal.points(len(records))}")
