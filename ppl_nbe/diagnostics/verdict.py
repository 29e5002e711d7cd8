"""Whether the chains of a categorical variable have converged."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppl_nbe.diagnostics.statistics import MIN_DRAWS, indicator_statistics
from ppl_nbe.errors import InputError
from ppl_nbe.limits import MAX_STATES
from ppl_nbe.tables.labels import Label

MAX_RHAT = 1.01
MIN_ESS = 400

MAX_SIDE_RHAT = 1.05
"""The bound for what is checked beside the states asked for. It is wider, to spare false alarms."""

_MANY_STATES = 16
"""With more states than this, chains can share none of them and still pass on each."""


class Diagnosis(NamedTuple):
    """The checks on one variable's chains.

    Attributes:
        states: The variable's states.
        rhat: (states,) the split R-hat of each state's indicator; NaN where that is constant.
        ess: (states,) its effective sample size.
        converged: False if a check failed; None if none failed but not all could be run.
        note: Why the verdict is not True.
    """

    states: tuple[Label, ...]
    rhat: np.ndarray
    ess: np.ndarray
    converged: bool | None
    note: str

    def to_frame(self) -> pd.DataFrame:
        """The statistics, a row a state."""
        index = pd.Index(self.states, name="state", tupleize_cols=False)
        return pd.DataFrame({"r_hat": self.rhat, "ess": self.ess}, index)


def diagnose(draws: Any) -> Diagnosis:
    """Check the draws of one categorical variable, given as a (chains, draws) array of its states.

    Each state is checked on its own, since a mean of state codes can agree between chains that
    share no state.

    Examples:
        >>> diagnose([[0, 2] * 500, [2, 0] * 500, [1] * 1000, [1] * 1000]).converged
        False
        >>> diagnose([["on"] * 1000] * 4).note
        'every draw is the same state, so mixing could not be checked'
    """
    if isinstance(draws, Mapping):
        raise InputError("draws must be one variable's states; az.summary takes a whole trace")
    labels = np.asarray(draws, dtype=None if isinstance(draws, np.ndarray) else object)
    if (
        labels.ndim not in (1, 2)
        or not labels.size
        or isinstance(labels.flat[0], list | np.ndarray)
    ):
        raise InputError("draws must be a (chains, draws) array of states, all chains equally long")
    codes, states = pd.factorize(labels.ravel(), sort=True)
    if codes.min() < 0:
        raise InputError("the draws hold an empty value")
    if len(states) > MAX_STATES:
        raise InputError(
            f"the draws take {len(states):,} values; the limit is {MAX_STATES:,} states"
        )
    if 2 * len(states) > len(codes) and any(isinstance(s, float) and s % 1 for s in states):
        raise InputError("the draws look continuous, and not like states; use ArviZ on them")
    codes = codes.astype(np.int32).reshape(-1, labels.shape[-1])
    return diagnose_codes(codes, tuple(states.tolist()))


def diagnose_codes(codes: np.ndarray, states: tuple[Label, ...], mixes: bool = False) -> Diagnosis:
    """`diagnose` for a contiguous (chains, draws) int32 array of positions in `states`.

    `mixes` says that the sampler is known not to stick, so that a constant variable passes.
    """
    rhat, ess = np.empty(len(states)), np.empty(len(states))
    if codes.shape[1] < MIN_DRAWS:
        rhat[:] = ess[:] = np.nan
        return Diagnosis(states, rhat, ess, False, f"a chain needs at least {MIN_DRAWS} draws")
    indicator_statistics(codes, rhat, ess)
    varying = [value for value in rhat.tolist() if not math.isnan(value)]
    worst, least = max(varying, default=1.0), min(ess.tolist())
    converged: bool | None = False
    if worst > MAX_RHAT:
        state = states[rhat.tolist().index(worst)]
        note = f"R-hat is {worst:.3f} for the state {state!r}, above {MAX_RHAT}"
    elif least < MIN_ESS:
        state = states[int(ess.argmin())]
        note = f"the effective sample size is {least:.0f} for the state {state!r}, below {MIN_ESS}"
    elif len(states) > _MANY_STATES and (apart := _territorial_rhat(codes)) > MAX_SIDE_RHAT:
        note = f"the chains keep to different states: R-hat is {apart:.3f}, above {MAX_SIDE_RHAT}"
    elif not varying and not mixes:
        converged, note = None, "every draw is the same state, so mixing could not be checked"
    elif len(codes) == 1:
        converged, note = None, "a single chain has no other to be checked against"
    else:
        converged, note = True, ""
    return Diagnosis(states, rhat, ess, converged, note)


def _territorial_rhat(codes: np.ndarray) -> float:
    """The worst R-hat once each state is replaced by the chain that visits it most.

    The territories come from the first half of the draws and are tested on the second, so that
    chance alone does not set the chains apart.
    """
    chains, half = len(codes), codes.shape[1] // 2
    if half < MIN_DRAWS:
        return 1.0
    states = int(codes.max()) + 1
    visits = np.array([np.bincount(chain[:half], minlength=states) for chain in codes])
    rhat, ess = np.empty(chains), np.empty(chains)
    indicator_statistics(visits.argmax(axis=0).astype(np.int32)[codes[:, half:]], rhat, ess)
    return float(np.fmax.reduce(rhat, initial=1.0))
