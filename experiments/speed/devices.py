"""The Pyro engine on each torch device, checked against the compiled one.

`python experiments/speed/devices.py`
"""

from functools import partial

import numpy as np
import torch
from timing import Side, measure

import ppl_nbe as nbe

ROWS, VARIABLES, STATES = 10_000, 17, 5


def main() -> None:
    rng = np.random.default_rng(0)
    schema = nbe.Schema.from_states({f"x{i}": range(STATES) for i in range(VARIABLES)})
    devices = ["cpu", *["cuda"] * torch.cuda.is_available()]
    for size in (64, 1024):
        tables = rng.dirichlet(np.ones(STATES), (VARIABLES, size)).transpose(0, 2, 1)
        mixture = nbe.Mixture(schema, np.full(size, 1 / size), np.vstack(tables))
        table = mixture.sample(ROWS, seed=0)
        given, expected = table.iloc[0, 1:].to_dict(), mixture.query_many("x0", table)
        engines = {f"Pyro, {device}": nbe.PyroEnumeration(mixture, device) for device in devices}
        for name, engine in {"compiled": mixture.engine, **engines}.items():
            error = abs(engine.query_many("x0", table) - expected).max(axis=None)
            assert error < 1e-9, (name, error)
            lone = measure(Side(name, partial(engine.query, "x0", given))).seconds
            batch = measure(Side(name, partial(engine.query_many, "x0", table), ROWS)).seconds
            print(f"{size}, {name}: {lone * 1e6:,.1f} µs alone, {batch * 1e6:.2f} in a batch")


if __name__ == "__main__":
    main()
