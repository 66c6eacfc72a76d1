"""The `puncta` command. Each command's module imports the library only when it runs."""

import gc
import math
import os
import signal
import sys
import time
from collections.abc import Sequence

import typer

from puncta import notices
from puncta.cli import (
    bench,
    compare,
    decode,
    demo,
    encode,
    info,
    terminal,
    train,
    verify,
    view,
    voxelize,
)

TIDYING_SECONDS = 3  # in which a second Ctrl-C does not cut short the removal of drafts

app = typer.Typer(
    help="Compress point clouds with learned models, exactly by default.",
    add_completion=False,
    rich_markup_mode=None,  # Rich would double the time that --help takes
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(encode.encode)
app.command()(decode.decode)
app.command()(info.info)
app.command()(verify.verify)
app.command()(compare.compare)
app.command()(view.view)
app.command()(voxelize.voxelize)
app.command()(train.train)
app.command()(bench.bench)
app.command()(demo.demo)


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    command = typer.main.get_command(app)
    try:
        return command.main(arguments or ["--help"], "puncta", standalone_mode=False) or 0
    except typer.TyperException as error:
        terminal.warn(error.format_message())
    except terminal.EXPECTED_ERRORS as error:
        terminal.report(error)
    return 1


def _unwind_on_signals() -> None:
    """Being told to stop unwinds as Ctrl-C does, which removes an unfinished output."""
    deaf_until = -math.inf

    def interrupt(*_: object) -> None:
        nonlocal deaf_until
        if (now := time.monotonic()) > deaf_until:
            deaf_until = now + TIDYING_SECONDS
            raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:  # as it is in a background job
        signal.signal(signal.SIGINT, interrupt)


def main() -> None:
    _unwind_on_signals()
    notices.on_compile(lambda: terminal.warn("compiling for this processor; later runs skip this"))
    # Arrow's own allocator reserves 1 GB of address space, which counts against a memory cap.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    status = run(sys.argv[1:])
    gc.freeze()  # collecting Numba's objects on the way out would take 0.1 s
    sys.exit(status)
