"""Options that several commands share."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

Effort = Annotated[str, Option(metavar="fast|default|best", help="More time, for a smaller file.")]
Fields = Annotated[str | None, Option(metavar="A,B", help="Keep only these fields.")]
Force = Annotated[bool, Option("--force", help="Replace an output that exists.")]
Threads = Annotated[
    int | None, Option(metavar="N", help="How many threads to use.  [default: one a core]")
]


def output_path(output: str | None, *, is_folder: bool = False) -> Path | None:
    """Where `-o` points. A name that ends in a slash is a folder, and is made if missing."""
    if output is None:
        return None
    if is_folder or output.endswith(("/", os.sep)):
        Path(output).mkdir(parents=True, exist_ok=True)
    return Path(output)
