from math import inf, log10, nan, sqrt

import numpy as np
import pytest
from pytest import approx

from puncta.cloud import Cloud
from puncta.errors import SettingsError
from puncta.geometry.kd_tree import build_tree
from puncta.geometry.matching import match
from puncta.metrics import bd_rate, compare
from puncta.metrics.normals import estimate_normals
from puncta.workers import Workers

FLOOR = np.array([(x, y, 0) for x in range(0, 60, 10) for y in range(0, 60, 10)])


def psnr(mse, peak):
    return approx(10 * log10(peak**2 / mse), abs=1e-4)


def coloured(positions, colours, dtype=np.uint8):
    red, green, blue = np.array(colours, dtype).T
    return Cloud(positions, red=red, green=green, blue=blue)


def grey(positions, levels, dtype=np.uint8):
    return coloured(positions, np.repeat(levels, 3).reshape(-1, 3), dtype)


def test_a_shuffled_copy_has_no_error():
    cloud = grey(FLOOR, np.arange(36))
    scores = compare(cloud, Cloud.from_records(np.random.default_rng(0).permutation(cloud.records)))
    assert (scores.d1, scores.d2, scores.y, scores.rgb, scores.hausdorff) == (inf, inf, inf, inf, 0)
    assert scores.reflectance is None


def test_d2_counts_only_the_error_along_estimated_normals():
    scores = compare(Cloud(FLOOR), Cloud(np.add(FLOOR, [2, 2, 1])), peak=100)
    assert scores.d1 == psnr(9 / 3, 100)
    assert scores.d2 == psnr(1 / 3, 100)
    assert scores.hausdorff == 3


def test_given_normals_are_used_and_missing_ones_estimated():
    normals = np.tile([1.0, 0, 0], (36, 1))
    normals[:18] = nan
    scores = compare(Cloud(FLOOR, normal=normals), Cloud(np.add(FLOOR, [2, 2, 1])), peak=100)
    assert scores.d2 == psnr((1 + 4) / 2 / 3, 100)


def test_carried_normals_are_averaged_and_not_renormalised():
    # The one decoded point gets (0.5, 0, 0.5), from which the errors are 1.5 and 0.5 high.
    reference = Cloud([[0, 3, 3], [1, 3, 0]], normal=[[1.0, 0, 0], [0, 0, 1.0]])
    assert compare(reference, Cloud([[0, 0, 0]]), peak=1).d2 == psnr((2.25 + 0.25) / 2 / 3, 1)


def test_the_worse_direction_counts():
    one, two = Cloud([[0, 0, 0]]), Cloud([[0, 0, 0], [0, 0, 6]])
    assert compare(one, two, 7).d1 == compare(two, one, 7).d1 == psnr(36 / 2 / 3, 7)


@pytest.mark.parametrize(
    ("far", "peak"), [(1023, 1023), (600, 1023), (1024, 2047), (-100, 127), (2.5, 2.5)]
)
def test_the_default_peak(far, peak):
    cloud = Cloud([[0, 0, 0], [0, far, 0]])
    assert compare(cloud, cloud).peak == peak


def test_an_error_in_red_spreads_by_bt709():
    scores = compare(coloured([[0, 0, 0]], [[50, 9, 9]]), coloured([[0, 0, 0]], [[60, 9, 9]]))
    assert scores.y == psnr(2.126**2, 255)
    assert scores.u == psnr(1.146**2, 255)
    assert scores.v == psnr(5**2, 255)
    assert scores.rgb == psnr(100 / 3, 255)
    assert scores.yuv == approx((6 * scores.y + scores.u + scores.v) / 8)


def test_duplicates_merge_by_a_truncated_mean():
    assert compare(grey([[1, 2, 3]] * 3, [10, 11, 11]), grey([[1, 2, 3]], [10])).y == inf


def test_tied_neighbours_average_and_round_half_up():
    # From the centre, the eight corners tie at a mean of 10.5, which rounds to 11.
    corners = 2 * np.array(list(np.ndindex(2, 2, 2)))
    reference = grey(corners, [10, 11] * 4)
    other = grey([*corners, [1, 1, 1]], [10, 11] * 4 + [14])
    assert compare(reference, other).y == psnr(3**2 / 9, 255)


@pytest.mark.parametrize(("dtype", "white"), [("u2", 65535), ("f4", 1), ("f8", 255), ("u2", 255)])
def test_colour_of_any_depth_is_measured_against_its_own_white(dtype, white):
    deep = grey(FLOOR[:2], np.array([1, 0.2]) * white, dtype)
    assert compare(deep, grey(FLOOR[:2], [255, 51])).y > 140
    assert compare(deep, grey(FLOOR[:2], np.array([1, 0.4]) * white, dtype)).y == psnr(0.02, 1)


@pytest.mark.parametrize("dtype", ["<f4", "<u4"])
def test_packed_pcd_colour(dtype):
    packed = Cloud(FLOOR[:2], rgb=np.array([0x00102030, 0xFFC0FFEE], "<u4").view(dtype))
    assert compare(packed, coloured(FLOOR[:2], [[16, 32, 48], [192, 255, 238]])).rgb == inf


def test_reflectance_has_the_16_bit_peak_under_either_name():
    reference = Cloud(FLOOR[:2], intensity=np.array([5, 9], "u2"))
    other = Cloud(FLOOR[:2], reflectance=np.array([8, 5], "u1"))
    assert compare(reference, other).reflectance == psnr(25 / 2, 65535)


def test_points_without_a_position_are_left_out():
    holed = grey([[0, 0, 0], [nan, 0, 0], [0, inf, 0], [4, 0, 0]], [1, 2, 3, 4])
    scores = compare(holed, grey([[0, 0, 0], [4, 0, 0]], [1, 4]))
    assert (scores.d1, scores.y) == (inf, inf)


def test_a_nan_colour_is_an_error_only_where_it_changed():
    holed = grey(FLOOR[:4], [nan, inf, 0.5, 1], "f4")
    assert compare(holed, holed).y == inf
    assert compare(holed, grey(FLOOR[:4], [0, inf, 0.5, 1], "f4")).y == psnr(1 / 4, 1)


def test_points_a_hair_apart_do_not_tie():
    positions = FLOOR * 1e-6
    reference = grey(positions, np.arange(36))
    scores = compare(reference, grey(positions + 1e-7, np.arange(36)))
    assert scores.y == inf
    assert scores.hausdorff == approx(sqrt(3) * 1e-7)


@pytest.mark.parametrize(
    ("other", "peak", "message"),
    [
        (Cloud.from_records(np.zeros(3, [("label", "u1")])), None, "no field in common"),
        (Cloud([]), None, "no point"),
        (Cloud([[nan, 0, 0]]), None, "no point"),
        (Cloud(FLOOR), 0, "peak must be"),
        (Cloud(FLOOR), nan, "peak must be"),
    ],
)
def test_what_cannot_be_compared_is_refused(other, peak, message):
    with pytest.raises(SettingsError, match=message):
        compare(Cloud(FLOOR), other, peak)


def test_the_tree_finds_every_tie_that_brute_force_does():
    rng = np.random.default_rng(0)
    targets, sources = (
        np.unique(rng.integers(0, 16, (600, 3)), axis=0),
        rng.integers(-3, 19, (400, 3)),
    )
    squares = ((sources[:, None] - targets) ** 2).sum(axis=2)
    with Workers(1) as workers:
        matches = match(sources, build_tree(targets), workers)
    pairs = np.column_stack([matches.sources, matches.targets]).tolist()
    assert sorted(pairs) == np.argwhere(squares == squares.min(axis=1, keepdims=True)).tolist()


def normals_at(points):
    with Workers(1) as workers:
        return estimate_normals(build_tree(points), points, workers)


def test_normals_are_those_of_the_best_plane_through_twelve_points():
    points = np.random.default_rng(0).normal(size=(300, 3))
    near = points[np.linalg.norm(points[:, None] - points, axis=2).argsort(axis=1)[:, :12]]
    expected = np.array([np.linalg.eigh(np.cov(each.T))[1][:, 0] for each in near])
    expected *= np.sign(((points - points.mean(axis=0)) * expected).sum(axis=1))[:, None]
    assert normals_at(points) == approx(expected, abs=1e-6)


@pytest.mark.parametrize("count", [1, 2, 30])
def test_normals_of_a_line_are_unit_and_across_it(count):
    normals = normals_at(np.arange(count)[:, None] * np.array([1.0, 2, 3]))
    assert np.linalg.norm(normals, axis=1) == approx(1)
    assert count == 1 or normals @ [1, 2, 3] == approx(0, abs=1e-6)


def test_bd_rate_of_a_constant_saving():
    anchor = [(1, 30), (2.5, 34), (4, 36), (9, 41)]
    tested = [(0.75 * rate, quality) for rate, quality in reversed(anchor)] + [(20, inf)]
    assert bd_rate(anchor, tested) == approx(-25)


def test_bd_rate_covers_only_the_shared_range():
    # At 3 dB a doubling, a curve 3 dB higher needs half the bits.
    assert bd_rate([(1, 30), (2, 33), (8, 39)], [(1, 33), (8, 42)]) == approx(-50)


@pytest.mark.parametrize("tested", [[(1, 31)], [(1, 40), (2, 45)]])
def test_bd_rate_needs_overlapping_curves(tested):
    with pytest.raises(SettingsError):
        bd_rate([(1, 30), (2, 33)], tested)
