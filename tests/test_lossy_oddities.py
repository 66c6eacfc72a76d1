"""Lossy coding of values that are stored in unusual ways."""

from pathlib import Path

import clouds
import numpy as np
import pytest

import puncta
from puncta import Cloud, metrics

BALL = clouds.ball(24)
XYZ, ROWS = BALL.positions, np.arange(len(BALL), dtype="u4")
RED, GREEN, BLUE = (BALL[name] for name in ("red", "green", "blue"))
FAST = {"effort": "fast"}


def decoded(cloud, **settings):
    """In the order of the field `row`."""
    records = puncta.decode(puncta.encode(cloud, verify=True, **FAST, **settings)).records
    return records[np.argsort(records["row"])]


def packed(red, alpha):
    return np.uint32(alpha << 24) | red.astype("u4") << 16 | GREEN.astype("u4") << 8 | BLUE


def write_pcd(words):
    head = "VERSION 0.7\nFIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\n"
    head += f"WIDTH {len(XYZ)}\nHEIGHT 1\nPOINTS {len(XYZ)}\nDATA ascii\n"
    rows = (f"{x:g} {y:g} {z:g} {word}\n" for (x, y, z), word in zip(XYZ, words, strict=True))
    Path("a.pcd").write_text(head + "".join(rows))


@pytest.mark.parametrize(("alpha", "kind"), [(0, "u4"), (255, "u4"), (0, "f4"), (255, "f4")])
def test_packed_colour_in_text_keeps_its_meaning(folder, alpha, kind):
    red = np.minimum(RED, 127)  # any more, and an opaque colour is a NaN
    write_pcd(map(str, packed(red, alpha).view(kind)))
    assert puncta.encode_file("a.pcd", attribute_quality=70, **FAST).info.attribute_codec == "raht"
    puncta.decode_file("a.pnc", "b.pcd")
    assert "nan" not in Path("b.pcd").read_text()
    puncta.write("b.ply", puncta.read("b.pcd"))
    reference = Cloud(XYZ, red=red, green=GREEN, blue=BLUE)
    assert 38 < metrics.compare(reference, puncta.read("b.ply")).y < 60


def test_a_plain_nan_in_packed_colour_survives():
    rgb = packed(RED, 0).view("f4")
    rgb[::50] = np.nan
    result = decoded(Cloud(XYZ, rgb=rgb, row=ROWS), attribute_quality=50)
    assert np.array_equal(np.isnan(result["rgb"]), np.isnan(rgb))


@pytest.mark.parametrize(
    ("values", "marker"), [((RED / 255).astype("f4"), -9999), (RED.astype("u2"), 65535)]
)
@pytest.mark.parametrize("every", [3, 90])
def test_a_marker_for_missing_data_does_not_set_the_scale(values, marker, every):
    marked = values.copy()
    marked[::every] = marker
    result = decoded(Cloud(XYZ, intensity=marked, row=ROWS), attribute_quality=80)["intensity"]
    assert np.array_equal(result == marker, marked == marker)
    assert 0 < np.abs(result - marked.astype(float)).mean() < values.max() / 100


def test_channels_of_different_types_stay_exact():
    cloud = Cloud(XYZ, red=RED, green=GREEN * np.uint16(257), blue=BLUE, row=ROWS)
    assert decoded(cloud, attribute_quality=50).tobytes() == cloud.records.tobytes()


@pytest.mark.parametrize("quality", [70, 100])
def test_loss_never_makes_a_file_larger(quality):
    bits = np.random.default_rng(0).integers(0, 2, (3, len(XYZ)), "u1") * np.uint8(255)
    cloud = Cloud(XYZ, red=bits[0], green=bits[1], blue=bits[2])
    exact = len(puncta.encode(cloud, reorder=True, **FAST))
    data = puncta.encode(cloud, attribute_quality=quality, verify=True, **FAST)
    assert len(data) <= exact + 10  # the header names one more model


def test_lvac_refuses_a_cloud_that_its_grid_would_flatten():
    positions = XYZ.astype("f8") * 0.01 + [5e5, 5e6, 100]
    positions[5] = 0
    cloud = Cloud(positions, red=RED, green=GREEN, blue=BLUE)
    with pytest.raises(puncta.SettingsError, match="cannot tell the points apart"):
        puncta.encode(cloud, attribute_codec="lvac", attribute_quality=90, **FAST)


@pytest.mark.parametrize("name", ["packed.pcd", "floats.ply"])
def test_painting_follows_the_targets_form_of_colour(folder, name):
    puncta.write("a.pnc", BALL, attribute_codec="lvac", attribute_quality=90, **FAST)
    grey = np.full(len(XYZ), 0.5, "f4") if name == "floats.ply" else np.full(len(XYZ), 9, "u1")
    puncta.write(name, Cloud(XYZ, red=grey, green=grey, blue=grey))
    puncta.decode_file("a.pnc", "new_" + name, onto=name)
    painted = puncta.read("new_" + name)
    assert painted.records.dtype == puncta.read(name).records.dtype
    assert metrics.compare(BALL, painted).y > 40


def test_compare_finds_white_in_each_cloud():
    def floats(white):
        channels = np.float32([RED, GREEN, BLUE]) * np.float32(white / 255)
        return Cloud(XYZ, red=channels[0], green=channels[1], blue=channels[2])

    assert metrics.compare(floats(1), floats(255)).y > 100
    bright = floats(1)
    bright["red"][0] = 2.5
    assert metrics.compare(bright, floats(0.9)).y < 30
