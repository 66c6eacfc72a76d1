"""Columns of any type to cells and back."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from puncta.stream.wire import Cursor
from puncta.values.scales import Grid, StoredScale, Table, Whole, pack_scale
from puncta.values.scaling import evenly_scaled, scaled

DTYPES = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
CELLS = np.random.default_rng(0).integers(-3000, 3000, 20_000)


def round_trip(column, choose=scaled):
    scale, cells = choose(column)
    assert 0 <= cells.min() <= cells.max() < scale.limit
    packed = pack_scale(scale, column, cells)
    stored = StoredScale.read(Cursor.over(packed, "a test"), column.dtype, len(column))
    assert stored.restore(cells).tobytes() == column.tobytes()
    return scale, cells, packed


@given(arrays.arrays(st.sampled_from(DTYPES), st.integers(1, 80)))
def test_any_column_comes_back_bit_for_bit(column):
    round_trip(column)
    round_trip(column, evenly_scaled)


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_random_bits_come_back(dtype):
    column = np.frombuffer(np.random.default_rng(1).bytes(8 * 3000), dtype)
    assert round_trip(column)[0].limit > 200


@pytest.mark.parametrize(
    "column",
    [
        CELLS.astype("f4"),
        (CELLS / 1000).astype("f4"),
        (CELLS / 4).astype("f4"),
        (CELLS * 5 + 2) / 100 + 0,
        CELLS * 0.01,
    ],
)
def test_a_decimal_grid_costs_only_its_numbers(column):
    scale, cells, packed = round_trip(column, evenly_scaled)
    assert isinstance(scale, Grid)
    assert np.array_equal(cells, CELLS - CELLS.min())
    assert len(packed) < 40


@pytest.mark.parametrize(
    "column",
    [
        CELLS.astype("f4") * np.float32(0.0137) + np.float32(3.3),
        CELLS * 0.01 + 636_000.123456789,
        (CELLS / 1023 * 1.8).astype("f4"),
    ],
)
def test_any_uniform_step_is_found(column):
    scale, cells, packed = round_trip(column, evenly_scaled)
    assert isinstance(scale, Grid)
    assert np.array_equal(cells, CELLS - CELLS.min())
    assert 8 * len(packed) < len(column)


def test_a_few_strays_leave_the_grid_in_place():
    column = (CELLS / 1000).astype("f4")
    column[[5, 77, 900, 901, 4000]] = np.nan, -0.0, np.inf, 3e38, 0.12345678
    scale, _, packed = round_trip(column, evenly_scaled)
    assert scale.limit == 6000
    assert len(packed) < 120


def test_widened_floats_pay_for_no_extra_bits():
    column = np.random.default_rng(2).uniform(1, 2, 5000).astype("f4").astype("f8")
    scale, _, packed = round_trip(column)
    assert np.log2(scale.limit) + 8 * len(packed) / len(column) < 23.2


def test_integers_shed_a_common_factor_and_sparse_ones_use_a_table():
    scale = round_trip((CELLS % 256 * 257).astype("u2"))[0]
    assert (type(scale), scale.limit) == (Whole, 256)
    scale = round_trip(np.array([1, 2, 900, 2**40])[CELLS % 4])[0]
    assert (type(scale), scale.limit) == (Table, 4)
