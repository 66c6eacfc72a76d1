"""Pictures, and the page in a real browser."""

import io
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import clouds
import numpy as np
import pytest
from las_files import survey
from test_sequences import wave

import puncta

pytest.importorskip("viser")
from PIL import Image
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from puncta.view.colours import panels_of
from puncta.view.subjects import Subject

RED, BLUE = (255, 0, 0), (0, 0, 255)


def painted(cloud, colour):
    channels = np.tile(np.uint8(colour), (len(cloud), 1)).T
    return puncta.Cloud(
        cloud.positions, **dict(zip(("red", "green", "blue"), channels, strict=True))
    )


def places_of(picture, colour):
    """The columns of the pixels that have about this pure colour."""
    pixels = np.array(Image.open(picture).convert("RGB"))
    return np.nonzero(np.where(np.array(colour) > 0, pixels > 150, pixels < 50).all(axis=2))[1]


def test_a_picture_has_the_clouds_side_by_side_in_their_colours(cli, folder):
    puncta.write("a $x^$.ply", painted(clouds.ball(12), RED))
    puncta.write("b.pnc", painted(clouds.ball(12), BLUE), effort="fast")
    assert cli("view", "a $x^$.ply", "b.pnc", "-o", "both.png").status == 0
    red, blue = places_of("both.png", RED), places_of("both.png", BLUE)
    assert len(red) == pytest.approx(len(blue), rel=0.05) and len(red) > 50_000
    assert red.max() < blue.min() < blue.max() < 0.7 * Image.open("both.png").width


def test_errors_are_distances_from_all_of_the_original_however_thinned(folder, tile_records):
    tile_records(500)
    sheet = np.mgrid[:50, :50, :1].reshape(3, -1).T.astype("f4")
    puncta.write("flat.ply", puncta.Cloud(sheet))
    puncta.write("tilted.ply", puncta.Cloud(sheet + sheet[:, :1] * [0, 0, 0.5]))
    flat, tilted = Subject(Path("flat.ply"), 300), Subject(Path("tilted.ply"), 300)
    positions = tilted.sample(0).positions
    assert len(positions) == 300 and np.ptp(positions[:, 0]) > 45
    assert np.array_equal(tilted.errors(0, flat), positions[:, 2])
    assert "300 of 2,500 points" in panels_of([flat, tilted], 0, "error", 2)[1].label


@pytest.mark.parametrize(
    "colour", ["natural", "height", "Classification", "gps_time", "return_number"]
)
def test_any_field_may_give_the_colour(cli, folder, colour):
    survey(count=300).write("tile.las")
    assert cli("view", "tile.las", "--colour", colour, "-o", "tile.png").status == 0
    assert len(np.unique(np.array(Image.open("tile.png")))) > 20


@pytest.mark.parametrize(
    "xyz", [[], [[1, 2, 3]], [[np.nan, 0, 0], [1e300, 0, 0], [0, 0, 1], [0, 0, 2]]]
)
def test_odd_clouds_are_drawn(cli, folder, xyz):
    puncta.write("odd.ply", puncta.Cloud(np.array(xyz, "f8")))
    assert cli("view", "odd.ply", "odd.ply", "-o", "odd.png")[::2] == (0, "")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o a.txt", "must end in"),
        ("--colour size", "colour by natural"),
        ("--frame 1", "no frame 1"),
    ],
)
def test_bad_options_get_one_line(cli, scan, options, cause):
    status, _, err = cli("view", scan, *options.split())
    assert (status, err.count("\n"), cause in err) == (1, 1, True)


@contextmanager
def served(*arguments):
    command = [sys.executable, "-m", "puncta", "view", *arguments, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[2]
        finally:
            process.terminate()
    assert process.returncode == 0


def test_only_the_page_itself_may_connect(scan):
    with served(scan) as address:
        assert address.startswith("http://127.0.0.1:")
        socket = address.replace("http", "ws")
        connect(socket, origin=address, proxy=None).close()
        with pytest.raises(InvalidStatus, match="403"):
            connect(socket, origin="http://elsewhere.invalid", proxy=None)


@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no Chromium")
def test_the_page_shows_each_frame_and_colour(folder):
    playwright = pytest.importorskip("playwright.sync_api")
    name = "<img src=x onerror=alert(1)>.pnc"
    puncta.write(name, [painted(wave(0), RED), painted(wave(0), BLUE)], effort="fast")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with served(name) as address, playwright.sync_playwright() as driver:
        flags = [*quiet, "--enable-unsafe-swiftshader"]
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 900, "height": 500})
        page.goto(address)

        def comes_to_show(colour, is_shown=True):
            shots = (page.wait_for_timeout(200) or page.screenshot() for _ in range(100))
            return any((len(places_of(io.BytesIO(s), colour)) > 5000) == is_shown for s in shots)

        page.get_by_text(f"{name}, frame 0: 2,304 points").wait_for()
        assert comes_to_show(RED)
        page.get_by_role("slider").first.press("ArrowRight")
        assert comes_to_show(BLUE)
        page.locator("input[value=natural]").first.click()
        page.get_by_role("option", name="height").click()
        page.get_by_text("height: ").wait_for()
        assert comes_to_show(BLUE, is_shown=False)
        browser.close()
