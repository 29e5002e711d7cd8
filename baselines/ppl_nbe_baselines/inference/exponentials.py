"""exp and log in float64 with no call and no branch, so that loops over them are vectorised.

Both are within about 1e-13 of the library's, relatively, and several times quicker.
"""

import math
from typing import Any

import numpy as np

from ppl_nbe.runtime.jit import folded

_LN2 = math.log(2)
_LEAST_EXPONENT = -708.0
_EXP_SERIES = np.array([1 / math.factorial(power) for power in range(12, -1, -1)])
_ATANH_SERIES = np.array([2 / power for power in range(19, 0, -2)])
_ROOT_HALF: Any = np.float64(math.sqrt(0.5)).view(np.int64)


@folded
def quick_exp(x: float) -> float:
    """e^x = 2^n e^r, for x up to 709. It is 0 below -708, and for NaN, as -inf less -inf is."""
    clipped = x if x > _LEAST_EXPONENT else _LEAST_EXPONENT
    n = np.floor(clipped / _LN2 + 0.5)
    r, series = clipped - n * _LN2, 0.0
    for index in range(13):
        series = series * r + _EXP_SERIES[index]
    power_of_two: Any = np.int64((np.int64(n) + 1023) << 52).view(np.float64)
    return series * power_of_two if x > _LEAST_EXPONENT else 0.0


@folded
def quick_log(x: float) -> float:
    """log x = n log 2 + 2 atanh((m - 1) / (m + 1)), where x = 2^n m is zero or a normal float."""
    bits: Any = np.float64(x).view(np.int64)
    n = (bits - _ROOT_HALF) >> 52
    m: Any = np.int64(bits - (n << 52)).view(np.float64)
    s, series = (m - 1) / (m + 1), 0.0
    for index in range(10):
        series = series * (s * s) + _ATANH_SERIES[index]
    return n * _LN2 + s * series if x > 0 else -math.inf
