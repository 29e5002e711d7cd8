"""Split R-hat and effective sample size for the indicator of each state of a variable.

These equal ArviZ's `rhat(method="split")` and `ess(method="mean")` on 0/1 draws. An indicator
packs 64 draws to a word, so an autocovariance is a count of the bits that two words share.
"""

import math
from typing import Any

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
    total = halves * length
    # Each state has its bits as (words, halves), with an empty row of words at the end.
    span = (length // 64 + 2) * halves
    bits = np.zeros(len(rhat) * span, np.uint64)
    for chain in range(chains):
        for draw in range(length):
            place, bit = (draw >> 6) * halves + 2 * chain, _word(1) << _word(draw & 63)
            bits[_word(codes[chain, draw] * span + place)] |= bit
            bits[_word(codes[chain, _word(draws - length + draw)] * span + place + 1)] |= bit

    means = np.empty(halves, np.float64)
    for state in range(len(rhat)):
        own = bits[state * span : (state + 1) * span]
        drawn, squares, between = 0, 0.0, 0.0
        for half in range(halves):
            ones = 0
            for place in range(half, span, halves):
                ones += count_bits(own[place])
            means[half], drawn = ones / length, drawn + ones
        if drawn == 0 or drawn == total:
            rhat[state], ess[state] = math.nan, total
            continue
        within = 0.0
        for half in range(halves):
            squares += means[half] ** 2
            between += (means[half] - drawn / total) ** 2 / (halves - 1)
            within += means[half] * max(1 - means[half], 0.0) * length / (length - 1) / halves
        variance = within * (length - 1) / length + between
        rhat[state] = math.sqrt(variance / within)

        # Geyer's rule: add pairs of autocorrelations while they are positive, and let none rise.
        lag, ends, even, pair, ceiling, pairs = 0, 0.0, 1.0, 0.0, math.inf, 0.0
        while True:
            lag += 1
            # Σ (x[t] - mean)(x[t + lag] - mean) = shared + mean (ends - (length + lag) mean),
            # where `ends` counts the ones among the first and the last `lag` draws.
            for draw in (lag - 1, length - lag):
                for half in range(halves):
                    word = own[_word((draw >> 6) * halves + half)]
                    ends += means[half] * np.int64(word >> _word(draw & 63) & _word(1))
            skip, shift, shared = (lag >> 6) * halves, _word(lag & 63), 0
            for place in range(span - halves - skip):
                low, high = own[_word(place + skip)], own[_word(place + skip + halves)]
                later = low >> shift | high << _word(1) << (_word(63) - shift)
                shared += count_bits(own[place] & later)
            covariance = (shared + ends - (length + lag) * squares) / total
            correlation = 1 - (within - covariance) / variance
            if lag % 2 == 0:
                even = correlation
                continue
            pair = even + correlation
            if pair <= 0 or lag >= length - 3:
                break
            ceiling = min(ceiling, pair)
            pairs += ceiling
        time = 2 * pairs - 1 + (even if even > 0 or pair >= 0 else 0)
        ess[state] = total / max(time, 1 / math.log10(total))


@kernel
def count_bits(word: np.uint64) -> Any:
    """The ones in a word. LLVM knows this idiom, and emits a single instruction."""
    word -= word >> _word(1) & _word(0x5555555555555555)
    word = (word & _word(0x3333333333333333)) + (word >> _word(2) & _word(0x3333333333333333))
    word = (word + (word >> _word(4))) & _word(0x0F0F0F0F0F0F0F0F)
    return np.int64(word * _word(0x0101010101010101) >> _word(56))
