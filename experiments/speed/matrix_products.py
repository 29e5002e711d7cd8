"""A batch of mixture queries as a few lines of NumPy or torch, each in its quickest form.

The tables are laid out beforehand, and the rows come as an array of codes. They go a block at a
time, so that the rows × components array stays in the cache.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

import ppl_nbe as nbe

BLOCK_CELLS = 2**17


def batch_queries(
    mixture: nbe.Mixture, codes: np.ndarray, dtype: type
) -> dict[str, Callable[[], np.ndarray]]:
    """Ways to get P(variable 0 | row), where column i of `codes` observes variable i + 1."""
    offsets = mixture.schema.offsets[1 : codes.shape[1] + 2]
    logs = np.log(mixture.probabilities[offsets[0] : offsets[-1]])
    logs[: offsets[1] - offsets[0]] += np.log(mixture.weights.clip(1e-300))  # 0 × -inf is NaN.
    logs, table = logs.astype(dtype), np.ascontiguousarray(mixture.table(0).T, dtype)
    torch_logs, torch_table = torch.from_numpy(logs), torch.from_numpy(table)

    def one_hot(slots: np.ndarray) -> np.ndarray:
        ones = np.zeros((len(slots), len(logs)), dtype)
        np.put_along_axis(ones, slots, 1, axis=1)
        return ones

    def numpy_product(slots: np.ndarray) -> np.ndarray:
        joints = logs.T @ one_hot(slots).T  # With a row a component, the peaks come sooner.
        joints -= joints.max(axis=0)
        answers = table.T @ np.exp(joints, out=joints)
        return (answers / answers.sum(axis=0)).T

    def torch_product(slots: np.ndarray) -> np.ndarray:
        return ((torch.from_numpy(one_hot(slots)) @ torch_logs).softmax(1) @ torch_table).numpy()

    def torch_bags(slots: np.ndarray) -> np.ndarray:
        joints = torch.nn.functional.embedding_bag(torch.from_numpy(slots), torch_logs, mode="sum")
        return (joints.softmax(1) @ torch_table).numpy()

    def by_blocks(answer: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        slots, size = codes + (offsets[:-1] - offsets[0]), BLOCK_CELLS // max(logs.shape)
        return np.vstack([answer(slots[i : i + size]) for i in range(0, len(slots), size)])

    ways = {"NumPy product": numpy_product, "torch product": torch_product}
    ways["torch embedding_bag"] = torch_bags
    return {name: partial(by_blocks, answer) for name, answer in ways.items()}
