"""The vector operations against NumPy."""

import numba
import numpy as np
import pytest

from ppl_nbe.runtime.simd import LINE_BYTES, aligned, any_above, exp, largest, load, store, total


@numba.njit
def exponentiate(array):
    for column in range(0, array.shape[1], LINE_BYTES // array.itemsize):
        store(array, 0, column, exp(load(array, 0, column, 1)))


@numba.njit
def reductions(array):
    vector = load(array, 0, 0, 1) * load(array, 1, 0, 1) - 1.5
    return total(vector), largest(vector), any_above(vector, 0.0), any_above(vector, 99.0)


@pytest.mark.parametrize(("dtype", "lowest", "error"), [("f4", -39, 3e-6), ("f8", -699, 1e-13)])
def test_exp(dtype, lowest, error):
    x = np.linspace(lowest, 0, 5_000, dtype=dtype)
    array = aligned(np.r_[x, np.array([-np.inf, np.nan, -1e30], dtype)][None])
    exponentiate(array)
    np.testing.assert_allclose(array[0, :5_000], np.exp(x.astype(float)), rtol=error)
    assert array[0, 4_999:5_003].tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_reductions(dtype):
    lanes = LINE_BYTES // np.dtype(dtype).itemsize
    array = aligned(np.random.default_rng(0).uniform(0, 3, (2, lanes)).astype(dtype))
    expected = array[0] * array[1] - 1.5
    assert array.ctypes.data % LINE_BYTES == 0
    assert reductions(array) == pytest.approx((expected.sum(), expected.max(), True, False), 1e-5)
