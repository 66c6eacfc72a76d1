"""`puncta view`."""

import os
import sys
import webbrowser
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import Annotated

from typer import Argument, Option

from puncta.cli import terminal
from puncta.cli.options import Force


def view(
    files: Annotated[
        list[Path], Argument(metavar="FILE", help="Clouds or streams. A folder is a sequence.")
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="PICTURE", help="Draw a .png instead.")
    ] = None,
    colour: Annotated[
        str | None,
        Option("--colour", "--color", metavar="BY", help="natural, height, error or any field."),
    ] = None,
    frame: Annotated[int, Option(metavar="N", help="The frame of a sequence.")] = 0,
    up: Annotated[
        str | None, Option(metavar="x|y|z", help="[default: guessed from the shape]")
    ] = None,
    points: Annotated[
        int, Option(metavar="N", min=1, help="Thin each cloud to at most so many.")
    ] = 2_000_000,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="The first to try.")] = 8080,
    force: Force = False,
) -> None:
    """Look at clouds side by side, in the browser or as a picture."""
    with terminal.needing("view"):
        from puncta.view.showing import Showing, check_picture

        if not output:
            from puncta.view.page import Page
            from puncta.view.server import PrivateServer

    if output:
        check_picture(output, force)
    with terminal.progress_bar(files[0].name):
        showing = Showing(files, points, colour, frame, up)
        if output:
            showing.draw(output, force)
    if output:
        terminal.say(f"wrote {output}")
        return
    server = PrivateServer(port)
    try:
        Page(server, showing.subjects, showing.camera, showing.frame, showing.choice)
        terminal.say(f"showing at {server.address} until Ctrl-C")
        if sys.stdout.isatty() and _has_screen():
            webbrowser.open(server.address)
        with suppress(KeyboardInterrupt):
            Event().wait()
    finally:
        server.stop()


def _has_screen() -> bool:
    """Without one, the browser would be a text one that takes over the terminal."""
    return sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ))
