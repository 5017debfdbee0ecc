"""Lanes against NumPy, at counts that end inside a block and at its edge."""

import math

import numba
import numpy as np
import pytest

from forebandit.forecast.seasonal.lanes import exp, gather, load, prepend, scatter, store, total


@pytest.mark.parametrize("count", [3, 8, 35])
def test_lanes_agree_with_numpy_and_touch_nothing_else(count):
    @numba.njit(error_model="numpy")
    def work(x, table, out, spaced):
        a, b = load(x, count), gather(table, table.size - 2, -3, count)
        mixed = min(a, b) * max(1, a) - math.sqrt(abs(b)) / 3 + 2 / a
        mixed *= a
        store(out[0], mixed)
        store(out[1], prepend(7.0, exp(400 * a)))
        scatter(spaced, 1, 3, a)
        return total(1 / b)  # lanes that are not in use hold 1/0

    rng = np.random.default_rng(count)
    a, table = rng.uniform(-1, 1, count), rng.normal(size=(count, 3))
    b, (out, expected) = table[::-1, 1], np.full((2, 2, count + 9), -5.0)
    spaced = np.zeros((count + 9, 3))
    assert work(a, table, out, spaced) == pytest.approx((1 / b).sum(), rel=1e-12)
    expected[0, :count] = (np.minimum(a, b) * np.maximum(1, a) - abs(b) ** 0.5 / 3 + 2 / a) * a
    expected[1, : count + 1] = 7, *np.exp(400 * a)
    np.testing.assert_allclose(out, expected, rtol=1e-12)
    assert spaced[:count, 1].tolist() == a.tolist()
    assert np.count_nonzero(spaced) == count
