"""What each engine, model, task and scenario is, and the look that each name always has."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

from ppl_nbe_experiments.results.tables import Tables


class Look(NamedTuple):
    colour: str
    marker: str
    meaning: str


# The first seven colours are Okabe and Ito's, and the rest Paul Tol's: both suit colour-blind
# readers. Markers differ as well.
METHODS = {
    "nbe": Look("#0072B2", "o", "Exact answers from a naive Bayes mixture"),
    "tree-mixture": Look(
        "#CC79A7", "P", "Exact answers from a mixture with links inside its components"
    ),
    "nbe-paper": Look(
        "#56B4E9", "o", "Exact answers from a naive Bayes mixture learned by the paper's recipe"
    ),
    "exact": Look("#000000", "s", "Variable elimination on the network"),
    "bp": Look("#009E73", "D", "Loopy belief propagation on the network"),
    "gibbs": Look("#D55E00", "^", "Gibbs sampling on the network, with blocks and checks"),
    "weighting": Look("#E69F00", "X", "Likelihood weighting on the network"),
    "pyro": Look("#332288", "p", "The naive Bayes mixture, queried by Pyro's enumeration"),
    "gibbs-1x1k": Look("#882255", "v", "The paper's Gibbs sampler: 1 chain of 1,000 draws"),
    "gibbs-10x1k": Look("#AA4499", "<", "The paper's Gibbs sampler: 10 chains of 1,000 draws"),
    "gibbs-10x10k": Look("#CC6677", ">", "The paper's Gibbs sampler: 10 chains of 10,000 draws"),
    "metropolis": Look("#999933", "h", "Single-site Metropolis-Hastings on the network"),
    "mean-field": Look("#33BBEE", "d", "Mean field on the network; its PR is a lower bound"),
    "mini-buckets": Look("#6A3D9A", "H", "Weighted mini-buckets, which bound PR from above"),
    "importance": Look("#DDAA33", "*", "Importance sampling from a mini-bucket proposal"),
    "annealing": Look("#EE3377", "8", "Annealed sampling, which crosses between modes"),
    "toulbar2": Look("#663333", "x", "toulbar2's branch and bound, for MAP only"),
    "auto": Look("#004488", "+", "Exact inference where it fits, else the best of the others"),
    "marginal": Look("#999999", ".", "Every variable independent of the rest: the floor to beat"),
    "tree-network": Look("#000000", "s", "A learned Bayesian network with decision trees"),
    "hill-climb": Look("#555555", "s", "A Bayesian network learned by hill climbing"),
    "true-network": Look("#555555", "s", "The network that the rows were drawn from"),
}

_OTHER_COLOURS = ("#117733", "#E7298A", "#1F78FF", "#A6761D", "#B07AE0", "#7CB518", "#B2182B")
_OTHER_MARKERS = "oPX*ph"

TASKS = {
    "mar": "Marginals given the evidence. The error is {mar_error}",
    "pr": "The partition function Z, or probability of the evidence. "
    "The error is |log10 Z less the reference's|",
    "map": "The most probable assignment. The error is log10 of the best known weight over its own",
    "mmap": "The most probable assignment of some variables, the rest summed out. "
    "The error is as for MAP",
}

SCENARIOS = {
    "marginal": ("Marginal queries", "The joint of n random variables, with no evidence"),
    "single": (
        "Single-variable conditionals",
        "Each of n hidden variables alone, given the rest of a test row",
    ),
    "multiple": (
        "Multiple-variable conditionals",
        "The joint of n hidden variables, given the rest of a test row",
    ),
    "few": ("Few observations", "A tenth of the variables is observed, and at most five"),
    "many": ("Many observations", "Half of the variables are observed"),
    "unlikely": ("Unlikely observations", "A quarter of the variables is observed, at rare values"),
    "posed": ("The posed problem", "Every variable, given the model's own evidence if it has any"),
    "custom": ("Your queries", "Those that were passed in"),
}


def look(name: str) -> Look:
    """A built-in name's entry. Any other gets a colour and a marker from a hash of itself."""
    if name in METHODS:
        return METHODS[name]
    marker, colour = divmod(zlib.crc32(name.encode()), len(_OTHER_COLOURS))
    return Look(_OTHER_COLOURS[colour], _OTHER_MARKERS[marker % len(_OTHER_MARKERS)], "")


def title(results: Tables, task: str, scenario: str) -> str:
    """A task and a scenario, leaving out whichever goes without saying."""
    words = _scenario(scenario)[0]
    if {*results.totals["scenario"]} == {"posed"}:
        return task.upper()
    if {*results.totals["task"]} == {"mar"}:
        return words
    return f"{task.upper()}, {words[0].lower()}{words[1:]}"


def mar_error(results: Tables) -> str:
    return results.about.get("mar_error", "Hellinger distance")


def error_unit(results: Tables, task: str) -> str:
    return {"mar": mar_error(results), "pr": "|log10 Z ratio|"}.get(task, "log10 gap to the best")


def legend(results: Tables) -> Iterator[tuple[str, str]]:
    """Each name in these results, and its meaning."""
    own = results.about.get("legend", {})
    for name in dict.fromkeys([*results.totals["engine"], *results.models["model"]]):
        if meaning := own.get(name) or look(name).meaning:
            yield name, meaning
    for task in results.totals["task"].unique():
        yield task.upper(), TASKS[task].format(mar_error=mar_error(results))
    for scenario in results.totals["scenario"].unique():
        yield f"{scenario} queries", _scenario(scenario)[1]


def _scenario(name: str) -> tuple[str, str]:
    return SCENARIOS.get(name, (f"{name} observed", f"{name} of the variables are observed"))
