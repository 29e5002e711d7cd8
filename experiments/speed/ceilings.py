"""How near the kernels come to the machine's limit, and how a query's time grows.

`python experiments/speed/ceilings.py FIGURE.svg`
"""

import sys
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from mixture_learning import CODED, our_step
from mixture_peers import binned, fitted
from timing import Side, measure

import ppl_nbe as nbe
from ppl_nbe.mixture.kernels.sparse import sparsify
from ppl_nbe.runtime.jit import kernel
from ppl_nbe.runtime.simd import LINE_BYTES, aligned_zeros, load, total
from ppl_nbe.tables.encoding import encode

# Vector operations that turn one cache line into posteriors: of float32 logs, and of products.
FROM_LOGS, FROM_PRODUCTS = 17, 2


@kernel
def sum_rows(table: np.ndarray, passes: int) -> float:
    sums = load(table, 0, 0, 8)
    for _ in range(passes):
        for row in range(len(table)):
            sums += load(table, row, 0, 8)
    return total(sums)


def ceiling() -> float:
    """Cache lines a second that one core can load from its L1 cache and add."""
    table = aligned_zeros(32, 8 * LINE_BYTES // 4, np.float32)
    return 1 / measure(Side("L1", partial(sum_rows, table, 10_000), 10_000 * 32 * 8)).seconds


def shares() -> pd.DataFrame:
    """The vector operations that a job cannot do without, a second, as a share of the ceiling.

    For an EM step these are the E step's alone: gathering the counts is on the clock, and is not
    credited, since it skips most components.
    """
    limit, results = ceiling(), []
    print(f"L1 load and add: {limit * LINE_BYTES / 1e9:.0f} GB/s")
    for name in ("letter", "twenty/bnetflix"):
        table = binned(name).drop_duplicates()
        for size in (64, 1024):
            mixture = fitted(table, size, **CODED)
            schema, batch = mixture.schema, Side("ours", partial(mixture.query_many, "x0", table))
            changes = len(sparsify(schema.bounds, encode(schema, table)).changes) / len(table)
            groups = mixture.engine.scanner.method(encode(schema, table, hidden=[0])).terms
            for job, side, itemsize, operations in [
                ("EM step", our_step(table, mixture)[0], 4, changes + FROM_LOGS),
                ("batch", batch, 8, groups + FROM_PRODUCTS + schema.sizes[0]),
            ]:
                lines = len(table) * size * itemsize / LINE_BYTES
                results.append(
                    (job, name, size, lines * operations / measure(side).seconds / limit)
                )
    return pd.DataFrame(results, columns=["job", "table", "components", "share"])


def query_microseconds(components: int, left_out: int) -> float:
    """One variable given ten others, in a random model with more variables that are not named."""
    rng, width = np.random.default_rng(0), 11 + left_out
    schema = nbe.Schema.from_states({f"x{i}": range(4) for i in range(width)})
    tables = rng.dirichlet(np.ones(4), (width, components)).transpose(0, 2, 1)
    mixture = nbe.Mixture(schema, np.full(components, 1 / components), np.vstack(tables))
    given = {f"x{i}": i % 4 for i in range(1, 11)}
    return 1e6 * measure(Side("ours", partial(mixture.query, "x0", given))).seconds


def draw_curves(path: str) -> None:
    figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3), sharey=True, layout="constrained")
    sizes, widths = [16, 256, 512, 1024, 2048, 3072, 4096], [1, 10, 100, 1_000, 5_000]
    left.plot(sizes, [query_microseconds(size, 10) for size in sizes], "o-")
    left.set(xlabel="Components (10 variables left out)", ylabel="Time a query (µs)")
    right.semilogx(widths, [query_microseconds(1024, width) for width in widths], "o-")
    right.set(xlabel="Variables left out (1,024 components)", ylim=(0, None))
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    print(shares().to_string(index=False, float_format="{:.0%}".format))
    draw_curves(sys.argv[1])
