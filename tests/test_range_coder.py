import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from puncta.stream import range_coder as rc


@njit
def code_all(coder, chances, bits, counts, values):
    for at in range(len(bits)):
        bits[at] = rc.code_bit(coder, chances[at], bits[at])
        values[at] = rc.code_uniform(coder, counts[at], values[at])


def round_trip(chances, bits, counts, values):
    chances, bits, counts, values = (np.array(a, np.int64) for a in (chances, bits, counts, values))
    coder = rc.with_room(rc.new_encoder(), 5 * len(bits))
    code_all(coder, chances, bits.copy(), counts, values.copy())
    payload = rc.finish(coder)
    decoded_bits, decoded_values = np.zeros_like(bits), np.zeros_like(values)
    code_all(rc.new_decoder(payload), chances, decoded_bits, counts, decoded_values)
    assert np.array_equal(decoded_bits, bits)
    assert np.array_equal(decoded_values, values)
    return payload


@given(
    st.lists(
        st.tuples(
            st.integers(1, rc.TOTAL - 1),
            st.integers(0, 1),
            st.integers(1, 2**61),
            st.integers(0, 2**61),
        ),
        min_size=1,
    )
)
def test_any_symbols_come_back(symbols):
    chances, bits, counts, values = np.array(symbols).T
    round_trip(chances, bits, counts, values % counts)


def test_the_size_is_the_entropy():
    rng = np.random.default_rng(0)
    chances = rng.integers(1, rc.TOTAL, 100_000)
    bits = rng.random(len(chances)) < chances / rc.TOTAL
    payload = round_trip(chances, bits, np.full(len(bits), 1000), rng.integers(0, 1000, len(bits)))
    odds = np.where(bits, chances, rc.TOTAL - chances) / rc.TOTAL
    assert abs(8 * len(payload) - np.log2(1000 / odds).sum()) < 64


def test_a_carry_runs_through_many_words():
    # Symbols that keep the middle of the range inside write ones until the last one settles it.
    chances, bits = np.full(900, rc.TOTAL // 3), np.zeros(900, np.int64)
    counts, values = np.full(900, 3), np.zeros(900, np.int64)
    code_all(rc.new_decoder(b"\x80"), chances, bits, counts, values)
    assert round_trip(chances, bits, counts, values) == b"\x80"
