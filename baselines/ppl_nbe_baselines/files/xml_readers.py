"""Reading XMLBIF and GeNIe's XDSL."""

from functools import reduce
from xml.etree.ElementTree import Element, fromstring

import numpy as np

from ppl_nbe.errors import InputError, blaming
from ppl_nbe.tables.schema import Categorical, Schema
from ppl_nbe_baselines.files.aliases import NOTE
from ppl_nbe_baselines.files.families import Family, assemble, numbers
from ppl_nbe_baselines.networks.checks import SUM_TOLERANCE
from ppl_nbe_baselines.networks.conditionals import table_shapes
from ppl_nbe_baselines.networks.network import Network


def read_xmlbif(data: bytes) -> Network:
    root, variables, notes, families = _root(data, "NETWORK", "XMLBIF"), [], [], []
    for node in root.iterfind("{*}NETWORK/{*}VARIABLE"):
        name = _text(node, "NAME")
        if (kind := node.get("TYPE", "nature")).lower() != "nature":
            raise InputError(f"{name!r} is a {kind!r} node, not a chance one")
        variables.append(Categorical(name, tuple(_texts(node, "OUTCOME"))))
        own = (text for text in _texts(node, "PROPERTY") if text.startswith(NOTE))
        notes.append(next(own, "").partition("=")[2])
    for node in root.iterfind("{*}NETWORK/{*}DEFINITION"):
        name = _text(node, "FOR")
        values = numbers(_text(node, "TABLE").split(), f"the table of {name!r}")
        families.append(Family(name, _texts(node, "GIVEN"), values))
    return assemble(Schema(tuple(variables)), families, notes)


def read_xdsl(data: bytes) -> Network:
    root = _root(data, "nodes", "XDSL")
    if root.find("dynamic") is not None:
        raise InputError("it is a dynamic network; unroll it first")
    nodes = root.findall("nodes/*")
    for node in nodes:
        if node.tag not in _XDSL_TABLES:
            raise InputError(f"{node.get('id')!r} is a {node.tag!r} node; convert it to a table")
    schema = Schema(tuple(Categorical(_id(n), (*map(_id, n.iterfind("state")),)) for n in nodes))
    parents = [_text(node, "parents").split() for node in nodes]
    scopes = [(*map(schema.position, names), child) for child, names in enumerate(parents)]
    table_shapes(schema, scopes)  # A few noisy-MAX parameters can stand for a table of any size.
    from_agrum = any("aGrUM" in tag.get("app", "") for tag in root.iter("genie"))
    families = []
    for name, node, names, scope in zip(schema.names, nodes, parents, scopes, strict=True):
        if from_agrum and len(names) > 1:
            raise InputError(
                f"pyAgrum wrote it, and may have ordered the table of {name!r} unlike GeNIe, "
                "with the first parent varying fastest; save it as BIF instead"
            )
        with blaming(f"the table of {name!r}: "):
            values = _XDSL_TABLES[node.tag](node, schema.categorical_at(scope))
        families.append(Family(name, names, values.ravel()))
    return assemble(schema, families, [n.findtext(f"property[@id='{NOTE}']", "") for n in nodes])


def _cpt(node: Element, family: tuple[Categorical, ...]) -> np.ndarray:
    return numbers(_text(node, "probabilities").split(), "it")


def _deterministic(node: Element, family: tuple[Categorical, ...]) -> np.ndarray:
    codes = [family[-1].code(state) for state in _text(node, "resultingstates").split()]
    return np.equal.outer(codes, range(len(family[-1].states))).astype(float)


def _noisy_max(node: Element, family: tuple[Categorical, ...]) -> np.ndarray:
    """Each parent, and a leak, proposes a state on its own, and the earliest proposal wins.

    `parameters` has a distribution for each state of each parent, and then the leak's. A parent's
    come in the order of its `strengths`, which ends with the state that has no effect.
    """
    *sizes, states = [len(variable.states) for variable in family]
    proposals = numbers(_text(node, "parameters").split(), "it")
    strengths = numbers(_text(node, "strengths").split(), "it")
    if (len(proposals), len(strengths)) != ((sum(sizes) + 1) * states, sum(sizes)):
        raise InputError("its noisy-MAX parameters or strengths do not fit its parents' states")
    proposals, ends = proposals.reshape(-1, states), np.cumsum(sizes, dtype=int)
    if not (proposals.min() >= 0 and np.abs(proposals.sum(axis=1) - 1).max() <= SUM_TOLERANCE):
        raise InputError("its noisy-MAX parameters are not distributions")
    # P(the state is this one or a later one) is the product of the same for every proposal.
    tails = proposals[:, ::-1].cumsum(axis=1)[:, ::-1]
    *blocks, (leak,) = np.split(tails / tails[:, :1], ends)
    factors = []
    for block, order in zip(blocks, np.split(strengths, ends), strict=False):
        if sorted(order) != list(range(len(order))) or block[-1, -1] != 1:
            raise InputError("a parent's strengths must list its states, one with no effect last")
        factors.append(block[order.argsort()])
    later = reduce(lambda table, factor: table[..., None, :] * factor, factors, leak)
    return -np.diff(later, append=0) + 0.0


_XDSL_TABLES = {"cpt": _cpt, "deterministic": _deterministic, "noisymax": _noisy_max}


def _root(data: bytes, needed: str, kind: str) -> Element:
    try:
        root = fromstring(data.lstrip())
    except (SyntaxError, ValueError, LookupError) as error:
        raise InputError(f"it is not well-formed XML: {error}") from error
    if root.find(f"{{*}}{needed}") is None:
        raise InputError(f"it has no <{needed}>, so it is not {kind}")
    return root


def _id(node: Element) -> str:
    if not (name := node.get("id", "").strip()):
        raise InputError(f"a <{node.tag}> has no id")
    return name


def _texts(node: Element, tag: str) -> list[str]:
    return ["".join(found.itertext()).strip() for found in node.iterfind(f"{{*}}{tag}")]


def _text(node: Element, tag: str) -> str:
    return " ".join(_texts(node, tag))
