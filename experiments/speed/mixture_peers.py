"""Our mixtures as each peer's model, set up in the peer's fastest way, and tables for both."""

import os
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import torch
from pomegranate import distributions
from pomegranate.gmm import GeneralMixtureModel
from sklearn.mixture import GaussianMixture
from stepmix.stepmix import StepMix

import ppl_nbe as nbe
from ppl_nbe.probabilistic.model import state_mask
from ppl_nbe.tables.encoding import encode
from ppl_nbe_experiments.datasets.catalogue import find_entry, load_folds


@cache
def binned(name: str) -> pd.DataFrame:
    """A dataset's training rows under the paper's protocol, as whole numbers."""
    train = load_folds(name, os.environ["PPL_NBE_DATA"])[0].train
    codes = {f"x{i}": pd.factorize(train[name], sort=True)[0] for i, name in enumerate(train)}
    return pd.DataFrame(codes).loc[:, lambda table: table.nunique() > 1]


@cache
def raw(name: str) -> pd.DataFrame:
    """A dataset's complete rows, shuffled, with numbers as they were recorded."""
    table = nbe.read_table(find_entry(name).paths(os.environ["PPL_NBE_DATA"])[0])
    return table.dropna().sample(frac=1, random_state=0, ignore_index=True)


def fitted(table: pd.DataFrame, size: int, **types: Any) -> nbe.Mixture:
    """A mixture ten steps into EM."""
    return nbe.NaiveBayesMixture(size, max_iter=10, random_state=0, **types).fit(table).mixture_


def stepmix_input(
    schema: nbe.Schema, table: pd.DataFrame, one_hot: bool = True
) -> tuple[dict[str, Any], np.ndarray]:
    """StepMix's description of the columns, and the table as numbers.

    StepMix codes states as one-hot columns at every step, unless that is done for it beforehand.
    """
    rows, states = encode(schema, table), state_mask(schema)
    suffix = "_nan" if table.isna().any(axis=None) else ""
    codes = np.where(rows.codes < 0, np.nan, rows.codes).T
    blocks: dict[str, Any] = {}
    arrays = [codes] if codes.size else []
    if states.shape[1] == 2:
        blocks["states"] = {"model": f"bernoulli{suffix}"}
    elif states.size:
        sizes = {"max_n_outcomes": states.shape[1], "total_outcomes": int(states.sum())}
        blocks["states"] = {"model": f"categorical{suffix}", "integer_codes": not one_hot, **sizes}
        if one_hot:
            arrays = [np.eye(states.shape[1])[rows.codes.T].reshape(len(rows), -1)]
    if len(rows.values):
        blocks["numbers"] = {"model": f"gaussian_diag{suffix}"}
        arrays.append(rows.values.T)
    for block, array in zip(blocks.values(), arrays, strict=True):
        block["n_columns"] = array.shape[1]
    return blocks, np.ascontiguousarray(np.hstack(arrays), np.float64)


def as_stepmix(
    mixture: nbe.Mixture, table: pd.DataFrame, one_hot: bool = True
) -> tuple[StepMix, np.ndarray]:
    blocks, array = stepmix_input(mixture.schema, table, one_hot)
    peer = StepMix(mixture.n_components, measurement=blocks, max_iter=1, progress_bar=0)
    peer.fit(array[: max(200, 2 * mixture.n_components)])
    peer.weights_ = mixture.weights.copy()
    if "states" in blocks:
        padded = nbe.Parameters.from_mixture(mixture).logits.exp().numpy()
        pis = padded[:, :, 1] if padded.shape[2] == 2 else padded.reshape(len(padded), -1)
        peer._mm.models["states"].parameters["pis"] = pis
    if "numbers" in blocks:
        gaussians = peer._mm.models["numbers"]
        _set_gaussians(gaussians, mixture)
        gaussians.reg_covar = 1 / 12  # Its default lets a component collapse onto tied values.
        gaussians.parameters |= {"means": gaussians.means_, "covariances": gaussians.covariances_}
    return peer, array


def as_scikit_learn(mixture: nbe.Mixture) -> GaussianMixture:
    peer = GaussianMixture(mixture.n_components, covariance_type="diag")
    peer.weights_ = mixture.weights.copy()
    _set_gaussians(peer, mixture)
    return peer


def as_pomegranate(mixture: nbe.Mixture, table: pd.DataFrame) -> tuple[Any, torch.Tensor]:
    """For categorical tables. Mixed ones need a Python object a column and component there."""
    tables = nbe.Parameters.from_mixture(mixture).logits.exp().float()
    data = nbe.Observations.from_table(mixture.schema, table).codes.contiguous()
    if tables.shape[2] == 2:
        parts = [
            distributions.Bernoulli(t[:, 1].clamp(2e-7, 1 - 2e-7), check_data=False) for t in tables
        ]
        data = data.float()
    else:
        parts = [distributions.Categorical(t, check_data=False) for t in tables]
    priors = torch.tensor(mixture.weights).float()
    return GeneralMixtureModel(parts, priors, check_data=False), data


def _set_gaussians(peer: Any, mixture: nbe.Mixture) -> None:
    peer.means_, peer.covariances_ = mixture.means.T.copy(), mixture.variances.T.copy()
    peer.precisions_cholesky_ = peer.covariances_**-0.5
