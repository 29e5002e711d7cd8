"""A mixture as a few clusters that a person can read."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ppl_nbe.arguments import require_whole
from ppl_nbe.mixture.components import Components
from ppl_nbe.mixture.leaves.leaf import Trait
from ppl_nbe.mixture.merging import Pairs, closest_pairs, pool
from ppl_nbe.mixture.model import Mixture

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SPECK = 0.005  # A merge that costs less than this, in nats, hides nothing worth reading.
_FAINT = 0.02, 0.1  # A trait diverges by a tenth of its cluster's most, within these nats.


@dataclass(frozen=True, eq=False, repr=False)
class Clusters:
    """Groups of similar components, the largest first.

    Attributes:
        mixture: The mixture with a component for each cluster. Its `predict` assigns rows to them.
        divergences: (clusters, variables) how far each variable's distribution in a cluster is from
            its overall one: the Kullback-Leibler divergence, in nats.
        traits: The variables to name for each cluster.
    """

    mixture: Mixture
    divergences: np.ndarray
    traits: int

    @property
    def table(self) -> pd.DataFrame:
        """A row a cluster: its share of the rows, and the variables that most set it apart."""
        rows = [
            [self._sentence(cluster, position) for position in positions]
            for cluster, positions in enumerate(self._telling())
        ]
        table = pd.DataFrame(rows).rename(columns=lambda rank: f"trait {rank + 1}")
        table.loc[table["trait 1"] == "", "trait 1"] = "much like all the rows"
        table.insert(0, "size", self.mixture.weights)
        return table.rename_axis("cluster")

    def plot(self) -> "Figure":
        """Each cluster's value on the telling variables, shaded by how far it is from the whole."""
        import matplotlib.pyplot as plt

        positions = list(dict.fromkeys(self._telling().ravel().tolist()))
        shades, sizes = self.divergences[:, positions].T, self.mixture.weights
        shape = (3.5 + 1.25 * len(sizes), 1.4 + 0.5 * len(positions))
        figure, axes = plt.subplots(figsize=shape, layout="constrained")
        image = axes.imshow(shades, cmap="Blues", vmin=0, aspect="auto")
        for (row, cluster), shade in np.ndenumerate(shades):
            value, within, _ = self._trait(cluster, positions[row])
            color = "white" if shade > 0.6 * shades.max() else "black"
            text = f"{_clipped(value, 17)}\n{within}"
            axes.text(cluster, row, text, ha="center", va="center", color=color, parse_math=False)
        names = [_clipped(str(self.mixture.schema.names[position]), 28) for position in positions]
        axes.set_yticks(range(len(names)), names, parse_math=False)
        axes.set_xticks(
            range(len(sizes)), [f"cluster {c}\n{s:.0%} of rows" for c, s in enumerate(sizes)]
        )
        axes.tick_params(length=0, top=False, labeltop=True, labelbottom=False)
        figure.colorbar(image, label="Divergence from all rows (nats)")
        return figure

    def __len__(self) -> int:
        return self.mixture.n_components

    def __repr__(self) -> str:
        return self.table.to_string(formatters={"size": "{:.1%}".format})

    def _repr_html_(self) -> str:
        return self.table.to_html(formatters={"size": "{:.1%}".format})

    def _telling(self) -> np.ndarray:
        return np.argsort(-self.divergences, axis=1, kind="stable")[:, : self.traits]

    def _sentence(self, cluster: int, position: int) -> str:
        faint = np.clip(self.divergences[cluster].max() / 10, *_FAINT)
        if len(self) > 1 and self.divergences[cluster, position] < faint:
            return ""
        value, within, overall = self._trait(cluster, position)
        colon = "" if within.startswith("±") else ":"
        return f"{self.mixture.schema.names[position]} = {value}{colon} {within} (all: {overall})"

    def _trait(self, cluster: int, position: int) -> Trait:
        return self.mixture.leaves[position].trait(cluster, self.mixture.weights)


def find_clusters(mixture: Mixture, max_clusters: int, traits: int, separation: float) -> Clusters:
    """Merge the cheapest pairs of components until the rest are few, and distinct.

    Two clusters are distinct if the columns, summed, say at least `separation` nats about which
    of them a row is in for each nat that there is to say.
    """
    require_whole("max_clusters", max_clusters)
    require_whole("traits", traits)
    model = mixture.components.take(np.flatnonzero(mixture.weights))
    whole = pool(model, np.zeros(model.size, int))
    while model.size > 1:
        pairs = closest_pairs(model)
        if model.size <= max_clusters:
            both = model.weights[[pairs.left, pairs.right]]
            uncertainty = -(both * np.log(both / both.sum(axis=0))).sum(axis=0)
            alike = pairs.costs < np.maximum(separation * uncertainty, _SPECK)
            if not alike.any():
                break
            pairs = Pairs(*(array[alike] for array in pairs))
        count = min(len(pairs.costs), max(1, (model.size - 4 * max_clusters) // 4))
        model = pool(model, pairs.labels(count, model.size))
    clusters = Mixture(mixture.schema, *model.heaviest_first().arrays)
    return Clusters(clusters, _divergences(clusters, whole), traits)


def _divergences(clusters: Mixture, whole: Components) -> np.ndarray:
    leaves, parts = clusters.schema.leaves, clusters.components
    divergences = np.empty((len(leaves), clusters.n_components))
    divergences[leaves.sizes > 0] = parts.tables.divergences(whole.tables, leaves.bounds)
    divergences[leaves.sizes == 0] = parts.gaussians.divergences(whole.gaussians)
    return divergences.T


def _clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
