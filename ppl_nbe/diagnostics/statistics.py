"""Split R-hat and effective sample size for the indicator of each state of a variable.

These equal ArviZ's `rhat(method="split")` and `ess(method="mean")` on 0/1 draws. An indicator
packs 64 draws to a word, so an autocovariance is a count of the bits that two words share.
"""

import math
from typing import Any

import numpy as np

from ppl_nbe.runtime.jit import folded, kernel

MIN_DRAWS = 4
"""Draws a chain below which neither statistic is defined."""

_word = np.uint64


@kernel
def indicator_statistics(codes: np.ndarray, rhat: np.ndarray, ess: np.ndarray) -> None:
    """Fill `rhat` and `ess`, each (states,), from (chains, draws) int32 state codes.

    A state that is always or never drawn gets NaN for R-hat and, as in ArviZ, the full ESS.
    """
    halves, length = 2 * len(codes), codes.shape[1] // 2
    bits, means = _indicator_bits(codes, len(rhat)), np.empty(halves, np.float64)
    for state in range(len(rhat)):
        own, drawn = bits[state], 0
        for half in range(halves):
            ones = 0
            for place in range(half, len(own), halves):
                ones += count_bits(own[place])
            means[half], drawn = ones / length, drawn + ones
        if drawn == 0 or drawn == halves * length:
            rhat[state], ess[state] = math.nan, halves * length
            continue
        within, variance = _variances(means, length)
        rhat[state] = math.sqrt(variance / within)
        time = _autocorrelation_time(own, means, length, within, variance)
        ess[state] = halves * length / max(time, 1 / math.log10(halves * length))


@kernel
def rhat_of_shares(shares: np.ndarray, draws: int) -> np.ndarray:
    """(states,) R-hat from each chain's share of its `draws` in each state; 1 if they are equal."""
    rhat, means = np.empty(shares.shape[1], np.float64), np.empty(len(shares), np.float64)
    for state in range(len(rhat)):
        differ = False
        for chain in range(len(means)):
            means[chain] = shares[chain, state]
            differ |= means[chain] != means[0]
        within, variance = _variances(means, max(draws, 2))
        rhat[state] = math.sqrt(variance / within) if differ else 1.0
    return rhat


@folded
def _variances(means: np.ndarray, length: int) -> tuple[float, float]:
    """From each chain's mean of `length` 0/1 draws: the variance within chains, and in all."""
    overall, within, between = 0.0, 0.0, 0.0
    for mean in means:
        overall += mean / len(means)
    for mean in means:
        between += (mean - overall) ** 2 / max(len(means) - 1, 1)
        within += mean * max(1 - mean, 0.0) * length / (length - 1) / len(means)
    return within, within * (length - 1) / length + between


@kernel
def _indicator_bits(codes: np.ndarray, states: int) -> np.ndarray:
    """For each state its bits as (words, halves of chains), with an empty row at the end."""
    chains, draws = codes.shape
    halves, length = 2 * chains, draws // 2
    bits = np.zeros((states, (length // 64 + 2) * halves), np.uint64)
    for chain in range(chains):
        for draw in range(length):
            place, bit = (draw >> 6) * halves + 2 * chain, _word(1) << _word(draw & 63)
            bits[_word(codes[chain, draw]), _word(place)] |= bit
            bits[_word(codes[chain, _word(draws - length + draw)]), _word(place + 1)] |= bit
    return bits


@folded
def _autocorrelation_time(
    bits: np.ndarray, means: np.ndarray, length: int, within: float, variance: float
) -> float:
    """Geyer's rule: add pairs of autocorrelations while they are positive, and let none rise."""
    halves, squares = len(means), 0.0
    for mean in means:
        squares += mean**2
    lag, ends, even, pair, ceiling, pairs = 0, 0.0, 1.0, 0.0, math.inf, 0.0
    while True:
        lag += 1
        # Σ (x[t] - mean)(x[t + lag] - mean) = shared + mean (ends - (length + lag) mean),
        # where `ends` counts the ones among the first and the last `lag` draws.
        for draw in (lag - 1, length - lag):
            for half in range(halves):
                word = bits[_word((draw >> 6) * halves + half)]
                ends += means[half] * np.int64(word >> _word(draw & 63) & _word(1))
        skip, shift, shared = (lag >> 6) * halves, _word(lag & 63), 0
        for place in range(len(bits) - halves - skip):
            low, high = bits[_word(place + skip)], bits[_word(place + skip + halves)]
            later = low >> shift | high << _word(1) << (_word(63) - shift)
            shared += count_bits(bits[place] & later)
        covariance = (shared + ends - (length + lag) * squares) / (halves * length)
        correlation = 1 - (within - covariance) / variance
        if lag % 2 == 0:
            even = correlation
            continue
        pair = even + correlation
        if pair <= 0 or lag >= length - 3:
            return 2 * pairs - 1 + (even if even > 0 or pair >= 0 else 0)
        ceiling = min(ceiling, pair)
        pairs += ceiling


@kernel
def count_bits(word: np.uint64) -> Any:
    """The ones in a word. LLVM knows this idiom, and emits a single instruction."""
    word -= word >> _word(1) & _word(0x5555555555555555)
    word = (word & _word(0x3333333333333333)) + (word >> _word(2) & _word(0x3333333333333333))
    word = (word + (word >> _word(4))) & _word(0x0F0F0F0F0F0F0F0F)
    return np.int64(word * _word(0x0101010101010101) >> _word(56))
