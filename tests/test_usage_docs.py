"""The examples in the docs are true."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import puncta

DOCS = Path(__file__).parents[1] / "docs"


def examples(page, language):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.S | re.M)
    assert blocks
    return "".join(blocks)


@pytest.mark.parametrize("page", ["usage.md", "sequences.md", "scale.md"])
def test_the_commands_and_then_the_python(cli, scan, page):
    for name in "tiles/east", "tiles/west", *(f"frames/f{number}" for number in range(4)):
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(scan, f"{name}.ply")
    if page == "scale.md":
        puncta.encode_file(scan)
    for line in examples(page, "sh").splitlines():
        program, *words = shlex.split(line, comments=True)
        arguments = [path for w in words for path in (Path().glob(w) if "*" in w else [w])]
        status, _, err = cli(*arguments)
        assert (program, status, err) == ("puncta", 0, ""), line
    if page == "usage.md":
        for name in "scan.pnc", "small.pnc":
            Path(name).unlink(missing_ok=True)
    exec(examples(page, "python"), {})


def test_the_example_stream():
    digits = "".join(line.partition("#")[0] for line in examples("format.md", "hex").splitlines())
    assert puncta.decode(bytes.fromhex(digits)).records.tolist() == [(1, 2, 3, 0.5)]
