"""Text with more digits than its floats need."""

from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

import puncta

ROWS = np.random.default_rng(0).normal(size=(400, 3)) * [1, 1e3, 1e-4]


def write(rows, declared="double"):
    head = f"ply\nformat ascii 1.0\nelement vertex {len(rows)}\n"
    head += "".join(f"property {declared} {axis}\n" for axis in "xyz") + "end_header\n"
    Path("a.ply").write_text(head + "".join(" ".join(row) + "\n" for row in rows))


def decimals(name):
    return [Decimal(word) for word in Path(name).read_text().split("end_header")[1].split()]


def round_trip():
    info = puncta.encode_file("a.ply", "a.pnc", verify=True).info
    puncta.decode_file("a.pnc", "b.ply")
    assert decimals("b.ply") == decimals("a.ply")
    return info


@pytest.mark.parametrize("style", ["", ".17g", ".18e", ".20f", ".16g"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("declared", ["float", "double"])
@pytest.mark.parametrize("places", [3, 30])
def test_floats_printed_in_one_style_are_coded_as_floats(folder, style, dtype, declared, places):
    rows = ROWS.round(places).astype(dtype).tolist()
    write([[format(value, style) for value in row] for row in rows], declared)
    assert round_trip().tiles == 1


def test_digits_that_no_float_holds_come_back(folder):
    rows = [[repr(value) for value in row] for row in ROWS.tolist()]
    rows[200][1] = "1700000000.123456789123"
    write(rows)
    round_trip()
    with pytest.raises(puncta.SettingsError, match="'y' has more digits"):
        puncta.encode_file("a.ply", "c.pnc", fields=["x", "y"])
    assert puncta.encode_file("a.ply", "c.pnc", precision=0.5).info.points == len(rows)


@pytest.mark.parametrize(
    ("declared", "words"),
    [
        ("uint64", ["1700000000123456789", "1e3"]),
        ("int", ["1.00000000000000000001", "2"]),
        ("double", ["1e400", "1e-400"]),
        ("double", ["1700000000123456789", "0.5"]),
    ],
)
def test_odd_words_come_back(folder, declared, words):
    rows = np.random.default_rng(1).integers(0, 999, (600, 3)).astype(str).tolist()
    rows[5][0], rows[300][0] = words
    write(rows, declared)
    round_trip()


def test_a_style_may_show_only_in_a_later_block(folder):
    rows = np.random.default_rng(2).random((30_000, 3))
    rows[:15_000, 2] = 0
    write([[format(value, ".18e") for value in row] for row in rows.tolist()])
    assert round_trip().tiles == 1


def test_verifying_reads_what_is_printed(folder, monkeypatch):
    write([[format(value, ".18e") for value in row] for row in ROWS.tolist()])
    monkeypatch.setattr("puncta.formats.text.LONG_STYLES", ())
    with pytest.raises(puncta.StreamError, match="as it is printed"):
        puncta.encode_file("a.ply", "a.pnc", verify=True)


def test_long_digits_are_guarded_under_either_spelling_of_an_axis(folder):
    rows = [[repr(value) for value in row] for row in ROWS.tolist()]
    rows[200][1] = "1700000000.123456789123"
    write(rows)
    Path("a.ply").write_text(Path("a.ply").read_text().replace("double y", "double Y"))
    with pytest.raises(puncta.SettingsError, match="'Y' has more digits"):
        puncta.encode_file("a.ply", "c.pnc", fields=["x", "y"])
