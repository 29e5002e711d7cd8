"""A small table, a small network, and a way to run the command, for the harness's tests."""

import numpy as np
import pandas as pd
import pytest

import ppl_nbe as nbe
import ppl_nbe_baselines as bn
from ppl_nbe_experiments.cli import main


def clustered_table(rows=300, seed=0):
    """Columns of each kind that all depend on one hidden coin; a tenth of `size` is empty."""
    rng = np.random.default_rng(seed)
    coin = rng.random(rows) < 0.4
    return pd.DataFrame(
        {
            "<script>alert(1)</script>": np.where(coin ^ (rng.random(rows) < 0.1), "y", "n"),
            "=colour": np.where(coin, "red", rng.choice(["green", "blue"], rows)),
            "size": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(3 * coin).round(3)),
            "count": rng.binomial(2, np.where(coin, 0.8, 0.2)),
        }
    )


def diamond():
    """A -> B, C -> D: the smallest network with a loop."""
    schema = nbe.Schema.from_states({"A": "ab", "B": (0, 1), "C": (0, 1, 2), "D": ("no", "yes")})
    rng = np.random.default_rng(0)
    tables = [
        bn.Table(parents, rng.dirichlet(np.ones(schema.sizes[child]), schema.sizes[list(parents)]))
        for child, parents in enumerate([(), (0,), (0,), (1, 2)])
    ]
    return bn.Network(schema, tuple(tables))


def command(capsys, *arguments):
    """The exit status, standard output and standard error of `ppl-nbe`."""
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code, *capsys.readouterr()


def pair(rows, rng):
    """a is a fair coin, and b copies it 95% of the time."""
    a = rng.random(rows) < 0.5
    return pd.DataFrame({"a": a, "b": a ^ (rng.random(rows) > 0.95)})
