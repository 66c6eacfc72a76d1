"""Text tables as people save them: each gives the same points, or a message with the cause."""

from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

import puncta
from puncta.errors import FormatError

ROWS = [
    ["289814.15", "4320978.61", "170.76", "7"],
    ["289814.64", "-4320978.8", "170.5", "300"],
    ["289815.12", "4320979.06", "-0.001", "0"],
]
VALUES = np.array(ROWS, float)
HEADER = ["X", "Y", "Z", "Intensity"]
POSE = "0 0 0\n1 0 0\n0 1 0\n0 0 1\n0 1 0 0\n-1 0 0 0\n0 0 1 0\n10 20 30 1\n"


def table(separator=",", header=HEADER, cell=str, ending="\n", rows=ROWS):
    lines = [header] * bool(header) + [list(map(cell, row)) for row in rows]
    return "".join(separator.join(line) + ending for line in lines)


def comma(word):
    return word.replace(".", ",")


def saved(text, name="in.csv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Path(name)


def written(cloud, name):
    puncta.write(name, cloud, force=True)
    return Path(name).read_bytes().decode(errors="replace")


SPELLED_AS_WE_DO = {
    "commas": table(),
    "tabs": table("\t"),
    "spaces": table(" "),
    "bars": table("|"),
    "decimal commas": table(";", cell=comma),
    "decimal commas and spaces": table(" ", cell=comma),
    "windows": "\ufeff" + table(ending="\r\n"),
    "old mac": table(ending="\r"),
    "titles": "Survey of 3 May 2020, 12:00\n\nsite,12,,\n" + table(),
    "excel's hint": "sep=;\n" + table(";"),
    "units row": table(rows=[["m", "m", "m", ""], *ROWS]),
    "units in names": table(" ", ["X [m]", "Y [m]", "Z [m]", "INTENSITY"]),
    "cloudcompare": table(" ", ["//X", "Y", "Z", "Intensity"]).replace("\n", "\n3\n", 1),
    "savetxt": table(" ", ["# x,y,z,intensity"]),
    "surveyors": table(header=["Easting", "Northing", "Elevation", "intensity"]),
    "trailing separators": table(ending=",\n"),
    "remarks": table(rows=[ROWS[0], ["# turn 2"], ROWS[1], HEADER, ROWS[2], ["End of data"]]),
    "latin-1": "Höhe über NN\n".encode("latin-1") + table().encode(),
}
SPELLED_OTHERWISE = {
    "quotes": table(header=[f'"{name}"' for name in HEADER], cell='"{}"'.format),
    "quoted decimal commas": table(cell=lambda word: f'"{comma(word)}"'),
    "padded": table(" , ", cell="{:>14}".format),
    "aligned": table(" \t", cell="{:>14}".format),
    "blank rows": "\n" + table(ending="\n\n,,,\n  \n"),
    "no last newline": table()[:-1],
    "utf-16": table("\t", ending="\r\n").encode("utf-16"),
    "exponents": table(cell=lambda word: f"{Decimal(word):+E}"),
    "minus signs": table(cell=lambda word: word.replace("-", "\N{MINUS SIGN}")),
}


@pytest.mark.parametrize("name", [*SPELLED_AS_WE_DO, *SPELLED_OTHERWISE])
def test_every_dialect_gives_the_same_points(folder, name):
    source = saved((SPELLED_AS_WE_DO | SPELLED_OTHERWISE)[name])
    cloud = puncta.read(source)
    assert cloud.fields == ("x", "y", "z", "intensity")
    assert np.array_equal(cloud.positions, VALUES[:, :3])
    assert np.array_equal(cloud["Intensity"], VALUES[:, 3])
    puncta.write("out.csv", cloud)
    assert puncta.read("out.csv").records.tobytes() == cloud.records.tobytes()
    if name in SPELLED_AS_WE_DO:
        assert Path("out.csv").read_bytes() == source.read_bytes()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table()[:-9], "line 4: expected 4 values, but found 3"),
        (table(rows=[ROWS[0][:3], *ROWS]), "line 2: expected 4 values, but found 3"),
        (table(rows=[*ROWS, [*ROWS[0], "1"]]), "line 5: expected 4 values, but found 5"),
        (table().replace("170.5", "17O.5"), "line 3: '17O.5' in column 'z' is not a number"),
        (table(";", cell=comma).replace("170,5", "1.170,5"), "'1.170,5' in column 'z'"),
        ('x,y,z\n"1,234","2,500",7\n', "may group thousands"),
        (table().replace("289814.64", "#DIV/0!"), "line 3: '#DIV/0!' in column 'x'"),
        ('x,y,z,what\n1,2,3,"old\noak"\n', "line 2: a quote stays open"),
        ("Dear reader,\nthis is prose.\n", "no rows of numbers"),
        (b"\0\1\2" * 9, "not a text file"),
    ],
)
def test_a_faulty_table_is_refused_with_the_cause(folder, text, cause):
    with pytest.raises(FormatError, match=rf"^in\.csv: .*{cause}"):
        puncta.read(saved(text))


def test_words_and_gaps_come_back(folder):
    text = 'id,x,y,z,width,what\nP1,1.5,2,3,,"oak, old"\nP2,4,5,6,0.25,\nP3,7,8,9,,17\n'
    cloud = puncta.read(saved(text))
    assert cloud["what"].tolist() == ["oak, old", "", "17"] and cloud["id"][2] == "P3"
    assert np.array_equal(cloud["width"], [np.nan, 0.25, np.nan], equal_nan=True)
    assert written(cloud, "out.csv") == text
    assert written(puncta.read("in.csv", fields="x,y,z"), "out.csv").startswith("x,y,z\n1.5,2,3\n")
    with pytest.raises(FormatError, match=r"words of the column.*--allow-loss"):
        puncta.write("out.ply", cloud)


def test_missing_values_may_be_spelled_in_several_ways(folder, cli):
    saved("x,y,z,w\n" + "1,2,3,\n1,2,3,NaN\n1,2,3,NA\n" * 200)
    assert cli("encode", "in.csv", "--verify").status == 0
    assert np.isnan(puncta.read("in.pnc")["w"]).all()


def test_what_turns_up_late_is_read_as_well(folder):
    cloud = puncta.read(saved("1;2;3;4\n" * 150_000 + "1,5;2;3;oak\n"))
    assert cloud["x"][-1] == 1.5 and cloud["column_4"][[0, -1]].tolist() == ["4", "oak"]


@pytest.mark.parametrize("style", ["%.3f", "%.8g", "%.18e", "%.10f", "%r"])
@pytest.mark.parametrize("kind", ["f4", "f8"])
def test_no_printed_digit_is_lost(folder, style, kind):
    values = (np.random.default_rng(0).random((300, 3)) * 1000).astype(kind).tolist()
    rows = [[*(style % v for v in row), str(2**62 + n)] for n, row in enumerate(values)]
    cloud = puncta.read(saved(table(" ", None, rows=rows), "in.xyz"))
    words = written(cloud, "out.xyz").split()
    assert [*map(Decimal, words)] == [Decimal(word) for row in rows for word in row]


def test_a_table_goes_through_tiles(folder, cli, hill, tile_records):
    tile_records(900)
    rows = [[*map(str, row), "ab"[row[3] % 2]] for row in hill.records.tolist()]
    saved("title\r\n" + table(";", None, comma, "\r\n", rows), "in.txt")
    names = "x,y,z,red,green,blue,kind"
    assert cli("encode", "in.txt", "--columns", names, "--verify", "--effort", "fast").status == 0
    assert (
        puncta.info("in.pnc").tiles == 3 and cli("verify", "in.pnc", "--against", "in.txt")[0] == 0
    )
    cli("decode", "in.pnc", "-o", "out.txt")
    assert Path("out.txt").read_bytes() == Path("in.txt").read_bytes().replace(b",0;", b";")


def test_columns_are_named_by_the_user_alone(folder, cli):
    saved("9 1 2 3 4 5\n", "in.xyz")
    assert puncta.read("in.xyz").fields == ("x", "y", "z", "column_4", "column_5", "column_6")
    assert cli("encode", "in.xyz", "--columns", "id,x,y,z,a,b").status == 0
    assert puncta.read("in.pnc").positions.tolist() == [[1, 2, 3]]
    assert cli("verify", "in.pnc", "--against", "in.xyz").status == 0
    said = cli("encode", "in.xyz", "--columns", "x,y,z", "--force")
    assert "names 3 columns, but the rows have 6" in said.err


def test_columns_give_a_bin_file_its_width(folder, cli, hill):
    np.hstack([hill.positions] * 2).tofile("in.bin")
    assert "--columns" in cli("encode", "in.bin").err
    assert cli("encode", "in.bin", "--columns", "x,y,z,a,b,c", "--verify").status == 0
    assert np.array_equal(puncta.read("in.pnc")["c"], hill["z"])


def test_degrees_in_a_header_refuse_one_step(folder, cli):
    saved("lat,lon,alt\n48.1,11.5,520\n")
    assert puncta.read("in.csv").positions.tolist() == [[11.5, 48.1, 520]]
    assert "in degrees" in cli("encode", "in.csv", "--precision", "0.01").err


def test_pts_keeps_its_scans_apart(folder):
    text = "2\n1 2 3 -5\n4 5 6 7\n1\n7 8 9 0\n"
    cloud = puncta.read(saved(text, "in.pts"))
    assert cloud["scan"].tolist() == [0, 0, 1] and written(cloud, "out.pts") == text
    fewer = puncta.Cloud.from_records(cloud.records[:0:-1], cloud.layout)
    assert written(fewer, "out.pts") == "1\n4 5 6 7\n1\n7 8 9 0\n"
    too_low = "1\n1 2 3\n4 5 6\n"
    assert written(puncta.read(saved(too_low, "in.pts")), "out.pts") == too_low
    with pytest.raises(FormatError, match="cut short: a scan has 1 rows, but announces 2"):
        puncta.read(saved(text[:11], "in.pts"))


def test_ptx_scans_are_placed_by_their_matrices(folder, cli):
    text = f"2\n2\n{POSE}1 0 0 0.25\n0 0 0 0.5\n0 2 0 1\n0 0 3 0\n1\n1\n{POSE}5 0 0 0.5\n"
    cloud = puncta.read(saved(text, "in.ptx"))
    placed = [[10, 21, 30], [np.nan] * 3, [8, 20, 30], [10, 20, 33], [10, 25, 30]]
    assert np.array_equal(cloud.positions, placed, equal_nan=True)
    assert written(cloud, "out.ptx") == text
    cli("encode", "in.ptx", "--reorder", "--fields", "x,y,z", "--effort", "fast")
    info = puncta.info("in.pnc")
    assert info.organised and info.box == (8, 20, 30, 10, 25, 33)
    assert "--allow-loss" in cli("decode", "in.pnc", "-o", "out.ply").err
    cli("decode", "in.pnc", "-o", "out.ply", "--allow-loss")
    assert np.array_equal(puncta.read("out.ply").positions, placed, equal_nan=True)


@pytest.mark.parametrize("text", ["", "x,y,z,t\n", "0\n", "# nothing yet\n"])
def test_a_table_may_be_empty(folder, text):
    cloud = puncta.read(saved(text))
    assert len(cloud) == 0 and written(cloud, "out.csv") == text


def test_new_tables_follow_their_formats(folder):
    cloud = puncta.Cloud([[1.5, 2, 3]], **{c: np.uint8([255 * (c == "r")]) for c in "rgb"})
    assert written(cloud, "out.csv") == "x,y,z,red,green,blue\n1.5,2,3,255,0,0\n"
    assert written(cloud, "out.xyz") == "1.5 2 3 255 0 0\n"
    assert written(cloud, "out.xyzrgb") == "1.5 2 3 1 0 0\n"
    assert written(cloud, "out.pts") == "1\n1.5 2 3 0 255 0 0\n"
    assert written(cloud, "out.ptx").endswith("0 0 0 1\n1.5 2 3 0.5 255 0 0\n")
    bright = puncta.Cloud([[1, 2, 3]], intensity=np.uint8([51]))
    assert written(bright, "out.ptx").endswith("1 2 3 0.2\n")
    with pytest.raises(FormatError, match=r"the field 'time'.*--allow-loss"):
        puncta.write("new.pts", puncta.Cloud([[1, 2, 3]], time=[1]))
    puncta.write("in.las", puncta.Cloud([[637012.24, 849028.31, 431.66]]))
    assert written(puncta.read("in.las"), "out.xyz").startswith("637012.24 849028.31 431.66 ")
