"""The examples in docs/usage.md and docs/format.md are true."""

import re
import shlex
import shutil
from pathlib import Path

import puncta

DOCS = Path(__file__).parents[1] / "docs"


def examples(page, language):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.S | re.M)
    assert blocks
    return "".join(blocks)


def test_the_commands(cli, scan):
    Path("tiles").mkdir()
    for name in ("east", "west"):
        shutil.copy(scan, f"tiles/{name}.ply")
    for line in examples("usage.md", "sh").splitlines():
        program, *words = shlex.split(line, comments=True)
        arguments = [path for w in words for path in (Path().glob(w) if "*" in w else [w])]
        status, _, err = cli(*arguments)
        assert (program, status, err) == ("puncta", 0, ""), line


def test_the_python(scan):
    exec(examples("usage.md", "python"), {})


def test_the_example_stream():
    digits = "".join(line.partition("#")[0] for line in examples("format.md", "hex").splitlines())
    assert puncta.decode(bytes.fromhex(digits)).records.tolist() == [(1, 2, 3, 0.5)]
