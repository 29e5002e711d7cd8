"""A Bayesian network over categorical variables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ppl_nbe.arguments import Seed, generator
from ppl_nbe.errors import InputError
from ppl_nbe.queries.answer import state_index
from ppl_nbe.queries.query import joint_cells
from ppl_nbe.runtime.draws import draw_codes, require_sample_size
from ppl_nbe.runtime.files import PathLike
from ppl_nbe.tables.encoding import UNOBSERVED, Unknown, decode, encode
from ppl_nbe.tables.labels import Label
from ppl_nbe.tables.schema import Schema
from ppl_nbe_baselines.networks import display
from ppl_nbe_baselines.networks.building import intervened, parts_of_rows
from ppl_nbe_baselines.networks.checks import checked_conditional, require_categorical
from ppl_nbe_baselines.networks.conditionals import Conditional, Table, as_table, table_shapes
from ppl_nbe_baselines.networks.joints import multiply_out, parts_of_joint
from ppl_nbe_baselines.networks.markov import MarkovNetwork
from ppl_nbe_baselines.networks.pgmpy_models import parts_of_pgmpy, pgmpy_model

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """P(x) = Π P(x_i | parents of i), with a conditional for each variable of the schema.

    Building one checks it: a cycle, or a conditional that is misshapen, negative or does not sum
    to one, is an `InputError` that names the variable.

    Attributes:
        order: The variables' positions, parents before children.
    """

    schema: Schema
    conditionals: tuple[Conditional, ...]
    order: tuple[int, ...] = field(init=False)

    def __post_init__(self) -> None:
        schema = self.schema
        require_categorical(schema)
        if len(self.conditionals) != len(schema):
            raise InputError(
                f"{len(schema)} variables need as many conditionals, not {len(self.conditionals)}"
            )
        checked = tuple(checked_conditional(schema, *pair) for pair in enumerate(self.conditionals))
        try:
            sorter = TopologicalSorter({child: c.parents for child, c in enumerate(checked)})
            object.__setattr__(self, "order", tuple(sorter.static_order()))
        except CycleError as error:
            cycle = " -> ".join(str(schema.names[position]) for position in error.args[1])
            raise InputError(f"the network has a cycle: {cycle}") from None
        object.__setattr__(self, "conditionals", checked)

    @classmethod
    def from_rows(cls, tables: Mapping[Any, Any]) -> "Network":
        """A network written by hand, in which every number is labelled.

        A variable with no parents maps to `{state: probability}`. Any other maps to a list of
        `({parent: state}, {state: probability})` rows, or to a DataFrame like `conditional` gives.
        The first row lists the states. A row that leaves out a parent holds for all its states.

        Examples:
            >>> network = Network.from_rows({
            ...     "rain": {"yes": 0.2, "no": 0.8},
            ...     "grass": [
            ...         ({"rain": "yes"}, {"wet": 0.9, "dry": 0.1}),
            ...         ({"rain": "no"}, {"wet": 0.3, "dry": 0.7}),
            ...     ],
            ... })
            >>> network
            Network(variables: 2, edges: 1, parameters: 3)
              P(rain)
              P(grass | rain)
        """
        return cls(*parts_of_rows(tables))

    @classmethod
    def from_joint(
        cls, joint: pd.Series, order: Sequence[Label] | None = None, *, tolerance: float = 1e-9
    ) -> "Network":
        """Factor a joint by the chain rule, and drop every parent that makes no difference.

        Args:
            joint: Probabilities with an index level for each variable, as `joint` gives them.
                A configuration that is not listed has probability zero.
            order: The order of the chain rule; by default that of the levels.
            tolerance: As in `independent`.
        """
        return cls(*parts_of_joint(joint, order, tolerance))

    @classmethod
    def from_mixture(cls, mixture: Any, component: Label = "component") -> "Network":
        """A mixture of categorical columns as a network, in which the component is a variable.

        It is a parent of every column, and any links are arcs. Several graphs may contradict each
        other's directions, so they are factored again in one order. If that makes the tables too
        large, each graph gets its own copy of the columns, such as `"age (graph 2)"`.
        """
        from ppl_nbe_baselines.networks.mixtures import parts_of_mixture

        return cls(*parts_of_mixture(mixture, component))

    @classmethod
    def from_pgmpy(cls, model: Any) -> "Network":
        """The network of a pgmpy `DiscreteBayesianNetwork`."""
        return cls(*parts_of_pgmpy(model))

    def to_pgmpy(self) -> Any:
        """The same network as a pgmpy `DiscreteBayesianNetwork`, with its trees as `tables`."""
        return pgmpy_model(self.schema, self.tables())

    def do(self, interventions: Mapping[Any, Any]) -> "Network":
        """The network in which some variables are set from outside, and so lose their parents.

        Unlike evidence, an intervention says nothing about a variable's causes.

        Args:
            interventions: For each variable a state, or `{state: probability}` to set it at random.
        """
        return Network(self.schema, intervened(self.schema, self.conditionals, interventions))

    def save(self, path: PathLike) -> None:
        """Write the format that the suffix names; `.npz` keeps trees and labels as they are."""
        from ppl_nbe_baselines.files.formats import write_network

        write_network(self, path)

    @property
    def edges(self) -> list[tuple[Label, Label]]:
        """Each (parent, child), by name."""
        names = self.schema.names
        families = zip(names, self.conditionals, strict=True)
        return [(names[parent], child) for child, c in families for parent in c.parents]

    @property
    def n_parameters(self) -> int:
        """The free parameters: one fewer than the states, for each table row and each leaf."""
        return sum(c.distributions.size - len(c.distributions) for c in self.conditionals)

    def conditional(self, variable: Label) -> pd.DataFrame:
        """P(variable | parents): a row for each configuration of the parents, or for each leaf."""
        return display.conditional_frame(self, self.schema.position(variable))

    def tables(self) -> tuple[Table, ...]:
        """The conditionals with every tree expanded; `Declined` if that is past the limit."""
        scopes = [(*c.parents, child) for child, c in enumerate(self.conditionals)]
        return tuple(map(as_table, self.conditionals, table_shapes(self.schema, scopes)))

    def joint(self) -> pd.Series:
        """The probability of every configuration of all the variables."""
        joint_cells(self.schema, range(len(self.schema)))
        cells = multiply_out(self.schema, self.tables())
        return pd.Series(cells.ravel(), state_index(self.schema.categorical), name="probability")

    def sample(self, n: int, seed: Seed = None) -> pd.DataFrame:
        """Draw `n` rows, each variable given its parents."""
        require_sample_size(n, len(self.schema))
        rng = generator(seed)
        codes = np.zeros((len(self.schema), n), np.int16)
        for variable in self.order:
            conditional = self.conditionals[variable]
            codes[variable] = draw_codes(conditional.distributions, conditional.locate(codes), rng)
        return decode(self.schema, codes)

    def score(self, table: Any, unknown: Unknown = "impossible") -> float:
        """The mean of `score_samples`."""
        scores = self.score_samples(table, unknown)
        if not len(scores):
            raise InputError("the table has no rows to score")
        return float(scores.mean())

    def score_samples(self, table: Any, unknown: Unknown = "impossible") -> np.ndarray:
        """log P(row) for each row of a table, whose columns are matched by name.

        An empty cell is the state `MISSING` of a variable that has it, and is summed out exactly
        otherwise. A value that is no state of its variable warns and gives its row -inf, or with
        `unknown="missing"` is summed out too.
        """
        rows = encode(self.schema, table, unknown=unknown)
        gaps = (rows.codes == UNOBSERVED).any(axis=0)
        if not gaps.any():
            return self.log_likelihoods(rows.codes)
        from ppl_nbe_baselines.inference.row_scores import log_marginals

        scores = np.full(len(rows), -np.inf)
        scores[~gaps] = self.log_likelihoods(rows.codes.compress(~gaps, axis=1))
        gaps &= ~rows.impossible
        scores[gaps] = log_marginals(self, rows.codes.compress(gaps, axis=1))
        return scores

    def log_likelihoods(self, codes: np.ndarray) -> np.ndarray:
        """log P(row) for each column of `codes`, a (variables, rows) array with no gaps."""
        total = np.zeros(codes.shape[1])
        with np.errstate(divide="ignore"):
            for child, conditional in enumerate(self.conditionals):
                total += np.log(conditional.distributions)[conditional.locate(codes), codes[child]]
        return total

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the graph, parents above their children."""
        from ppl_nbe_baselines.networks.drawing import draw_graph

        return draw_graph(self, ax)

    def plot_tree(self, variable: Label, max_depth: int = 3, ax: "Axes | None" = None) -> "Axes":
        """Draw a variable's decision tree, or its table as one, down to `max_depth` tests."""
        from ppl_nbe_baselines.networks.drawing import draw_tree

        return draw_tree(self, self.schema.position(variable), max_depth, ax)

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)


def as_network(model: Any) -> Network | MarkovNetwork:
    """A network of ours as it is, a fitted learner's network, and a pgmpy model converted."""
    model = getattr(model, "network_", model)
    if isinstance(model, Network | MarkovNetwork):
        return model
    return (MarkovNetwork if hasattr(model, "get_factors") else Network).from_pgmpy(model)
