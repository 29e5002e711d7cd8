"""Writing BIF, NET, XMLBIF and XDSL, with every digit, in names that other tools can read.

Each `Spelling` is the part of a format that pyAgrum, pgmpy and its own tool all accept.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import product
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ppl_nbe_baselines.files.aliases import NOTE, Spelling, Written, written_variables
from ppl_nbe_baselines.files.padding import padded
from ppl_nbe_baselines.networks.conditionals import Table
from ppl_nbe_baselines.networks.network import Network

_BIF_KEYWORD = "(network|variable|probability|property|type|discrete|default|table)$"
_BIF_WORD = rf"(?!{_BIF_KEYWORD})[A-Za-z_][A-Za-z0-9_.-]*"
_NET_KEYWORD = (
    "(net|class|discrete|continuous|decision|utility|function|instance|temporal|potential|data"
    "|states|label|name|experience|position|HR_Desc|ID|NAME)$"
)
_XML_ILLEGAL = r"\x00-\x1f\ud800-\udfff\ufffe\uffff"
_XML_TEXT = rf"(?!\s)[^{_XML_ILLEGAL}]+(?<!\s)"

# pgmpy looks for keywords inside names too: "table" before a number, and "node" before a space.
_BIF = Spelling(rf"(?!.*(table|default)[-.\deE]){_BIF_WORD}", rf"{_BIF_WORD}|-?[0-9]+")
_NET = Spelling(
    rf"(?!{_NET_KEYWORD}|.*node$)[A-Za-z_][A-Za-z0-9_]*", r"(?!.*(/[/*]|[a-z]=))[!#-'*+\--\[\]-~]+"
)
_XMLBIF = Spelling(_XML_TEXT, _XML_TEXT, ignores_case=False)
_XDSL = Spelling("[A-Za-z][A-Za-z0-9_]*", "[A-Za-z][A-Za-z0-9_]*", rf"[%:|{_XML_ILLEGAL}]|\s$")


def write_bif(network: Network) -> str:
    variables, tables = ["network network1 {", "}"], []
    for child, parents, table in _families(network, _BIF):
        variables += [
            f"variable {child.name} {{",
            f"  type discrete [ {len(child.states)} ] {{ {', '.join(child.states)} }};",
            *[f'  property {NOTE} = "{child.note}";'] * bool(child.note),
            "}",
        ]
        given = " | " + ", ".join(parent.name for parent in parents) if parents else ""
        tables.append(f"probability ( {child.name}{given} ) {{")
        configurations = product(*(parent.states for parent in parents))
        for states, row in zip(configurations, table.distributions.tolist(), strict=True):
            start = f"({', '.join(states)})" if parents else "table"
            tables.append(f"  {start} {', '.join(map(repr, row))};")
        tables.append("}")
    return "\n".join([*variables, *tables, ""])


def write_net(network: Network) -> str:
    nodes, tables = ["net", "{", "}"], []
    for (child, parents, table), (x, y) in zip(
        _families(network, _NET), _places(network), strict=True
    ):
        states = " ".join(f'"{state}"' for state in child.states)
        shown = (
            child.label if re.fullmatch(r"(?!.*(node|potential))[ \w().,<>-]*", child.label) else ""
        )
        nodes += [
            f"node {child.name}",
            "{",
            f'  label = "{shown}";',
            f"  position = ({x} {y});",
            f"  states = ({states});",
            *[f'  {NOTE} = "{child.note}";'] * bool(child.note),
            "}",
        ]
        given = " | " + " ".join(parent.name for parent in parents) if parents else ""
        data = repr(table.probabilities.tolist()).replace("], ", "]\n    ")
        data = data.translate(str.maketrans("[]", "()", ","))
        tables += [f"potential ({child.name}{given})", "{", f"  data = {data};", "}"]
    return "\n".join([*nodes, *tables, ""])


def write_xmlbif(network: Network) -> str:
    root = Element("BIF", VERSION="0.3")
    body, families = SubElement(root, "NETWORK"), list(_families(network, _XMLBIF))
    _add(body, "NAME", "network1")
    for child, _, _ in families:
        node = SubElement(body, "VARIABLE", TYPE="nature")
        _add(node, "NAME", child.name)
        _add(node, "OUTCOME", *child.states)
        _add(node, "PROPERTY", *[f"{NOTE} = {child.note}"] * bool(child.note))
    for child, parents, table in families:
        node = SubElement(body, "DEFINITION")
        _add(node, "FOR", child.name)
        _add(node, "GIVEN", *(parent.name for parent in parents))
        _add(node, "TABLE", _flat(table))
    return _document(root)


def write_xdsl(network: Network) -> str:
    root = Element("smile", version="1.0", id="network1", numsamples="10000")
    nodes, extensions = SubElement(root, "nodes"), SubElement(root, "extensions")
    drawing = SubElement(extensions, "genie", version="1.0", app="ppl-nbe", name="network1")
    families, places = list(_families(network, _XDSL)), _places(network)
    for position in network.order:  # GeNIe needs every parent listed before its children.
        (child, parents, table), (x, y) = families[position], places[position]
        node = SubElement(nodes, "cpt", id=child.name)
        node.extend(Element("state", id=state) for state in child.states)
        _add(node, "parents", *[" ".join(parent.name for parent in parents)] * bool(parents))
        _add(node, "probabilities", _flat(table))
        if child.note:
            SubElement(node, "property", id=NOTE).text = child.note
        shape = SubElement(drawing, "node", id=child.name)
        _add(shape, "name", re.sub(f"[{_XML_ILLEGAL}]", " ", child.label))
        SubElement(shape, "interior", color="e5f6f7")
        SubElement(shape, "outline", color="000080")
        SubElement(shape, "font", color="000000", name="Arial", size="8")
        _add(shape, "position", f"{x} {y} {x + 100} {y + 50}")
    return _document(root)


WRITERS = {"bif": write_bif, "net": write_net, "xmlbif": write_xmlbif, "xdsl": write_xdsl}


def _families(
    network: Network, spelling: Spelling
) -> Iterator[tuple[Written, list[Written], Table]]:
    schema, tables = (network.schema, network.tables()) if spelling is _XMLBIF else padded(network)
    variables = written_variables(schema, spelling)
    for child, table in zip(variables, tables, strict=True):
        yield child, [variables[parent] for parent in table.parents], table


def _places(network: Network) -> list[tuple[int, int]]:
    """Where an editor draws each node: in rows, by the length of its longest line of ancestors."""
    depths, widths, places = dict[int, int](), Counter[int](), {}
    for node in network.order:
        above = (depths[parent] for parent in network.conditionals[node].parents)
        depths[node] = depth = max(above, default=-1) + 1
        places[node] = 20 + 130 * widths[depth], 20 + 100 * depth
        widths[depth] += 1
    return [places[node] for node in range(len(places))]


def _flat(table: Table) -> str:
    return " ".join(map(repr, table.probabilities.ravel().tolist()))


def _add(parent: Element, tag: str, *texts: str) -> None:
    for text in texts:
        SubElement(parent, tag).text = text


def _document(root: Element) -> str:
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'
