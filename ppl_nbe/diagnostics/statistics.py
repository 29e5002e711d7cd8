"""Split R-hat and effective sample size for the indicator of each state of a variable.

These equal ArviZ's `rhat(method="split")` and `ess(method="mean")` on 0/1 draws. An indicator
packs 64 draws to a word, so an autocovariance is a count of the bits that two words share.
"""

import math

import numpy as np

from ppl_nbe.runtime.jit import kernel

MIN_DRAWS = 4
"""Draws a chain below which neither statistic is defined."""

_word = np.uint64


@kernel
def indicator_statistics(codes: np.ndarray, rhat: np.ndarray, ess: np.ndarray) -> None:
    """Fill `rhat` and `ess`, each (states,), from (chains, draws) int32 state codes.

    A state that is always or never drawn gets NaN for R-hat and, as in ArviZ, the full ESS.
    """
    chains, draws = codes.shape
    halves, length = 2 * chains, draws // 2
    words = length // 64 + 2
    bits = np.zeros(len(rhat) * halves * words, np.uint64)
    for half in range(halves):
        chain, first = half // 2, half % 2 * (draws - length)
        for draw in range(length):
            place = (codes[chain, first + draw] * halves + half) * words + (draw >> 6)
            bits[_word(place)] |= _word(1) << _word(draw & 63)

    ones, at_ends = np.zeros(halves, np.uint64), np.zeros(halves, np.uint64)
    for state in range(len(rhat)):
        own = bits[state * halves * words : (state + 1) * halves * words]
        drawn = lag = np.int64(0)
        for half in range(halves):
            ones[half], at_ends[half] = _shared_bits(own, half * words, words, lag), 0
            drawn += np.int64(ones[half])
        if drawn == 0 or drawn == halves * length:
            rhat[state], ess[state] = math.nan, halves * length
            continue
        within = between = 0.0
        for half in range(halves):
            within += float(ones[half]) * (length - float(ones[half]))
            between += (ones[half] / length - drawn / (halves * length)) ** 2
        within /= halves * length * (length - 1.0)
        variance = within * (length - 1) / length + between / (halves - 1)
        rhat[state] = math.sqrt(variance / within)

        # Geyer's rule: add pairs of autocorrelations while they are positive, and let none rise.
        even, pair, ceiling, pairs = 1.0, 0.0, math.inf, 0.0
        while True:
            lag += 1
            covariance = 0.0
            for half in range(halves):
                for draw in (lag - 1, length - lag):
                    at_ends[half] += own[half * words + (draw >> 6)] >> _word(draw & 63) & _word(1)
                mean = ones[half] / length
                covariance += _shared_bits(own, half * words, words, lag)
                covariance -= mean * (2.0 * ones[half] - at_ends[half] - (length - lag) * mean)
            correlation = 1 - (within - covariance / (halves * length)) / variance
            if lag % 2 == 0:
                even = correlation
                continue
            pair = even + correlation
            if pair <= 0 or lag >= length - 3:
                break
            ceiling = min(ceiling, pair)
            pairs += ceiling
        time = 2 * pairs - 1 + (even if even > 0 or pair >= 0 else 0)
        ess[state] = halves * length / max(time, 1 / math.log10(halves * length))


@kernel
def _shared_bits(bits: np.ndarray, first: int, words: int, lag: int) -> int:
    """Σ_t x[t] x[t + lag] for one series of bits, which ends with an empty word."""
    skip, shift, count = lag >> 6, _word(lag & 63), _word(0)
    for place in range(first, first + words - 1 - skip):
        low, high = bits[_word(place + skip)], bits[_word(place + skip + 1)]
        word = bits[_word(place)] & (low >> shift | high << _word(1) << (_word(63) - shift))
        # LLVM knows this idiom, and emits one population count.
        word -= word >> _word(1) & _word(0x5555555555555555)
        word = (word & _word(0x3333333333333333)) + (word >> _word(2) & _word(0x3333333333333333))
        word = (word + (word >> _word(4))) & _word(0x0F0F0F0F0F0F0F0F)
        count += word * _word(0x0101010101010101) >> _word(56)
    return np.int64(count)
