"""BIF, NET, XMLBIF and XDSL text, through pgmpy's writers.

Those writers sort the variables, and alter or garble labels that are not plain words. So they are
given placeholders that sort in our order, and each label is put in afterwards in the way that its
format allows. The subclasses write every digit of a probability.
"""

import re
from collections.abc import Callable
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import numpy as np
from networkx import lexicographical_topological_sort
from pgmpy.readwrite import BIFWriter, NETWriter, XDSLWriter, XMLBIFWriter

from ppl_nbe.errors import InputError
from ppl_nbe.tables.schema import Categorical, Schema
from ppl_nbe_baselines.networks.network import Network
from ppl_nbe_baselines.networks.pgmpy_models import pgmpy_model

_WORD = r"[\w.+<>=-]+"
_QUOTABLE = r'[^"\\\x00-\x1f]*'
_XML_TEXT = r"(?! )[^\x00-\x1f]+(?<! )"


def write_bif(network: Network) -> str:
    return _write(network, lambda model: str(BIFWriter(model)), _QUOTABLE, _QUOTABLE, _quoted)


def write_net(network: Network) -> str:
    return _write(network, lambda model: str(_NETWriter(model)), _WORD, _QUOTABLE, str)


def write_xmlbif(network: Network) -> str:
    return _write(network, lambda model: str(_XMLBIFWriter(model)), _XML_TEXT, _XML_TEXT, _xml)


def write_xdsl(network: Network) -> str:
    return _write(network, lambda model: str(_XDSLWriter(model)), _WORD, _XML_TEXT, _xml)


WRITERS = {"bif": write_bif, "net": write_net, "xmlbif": write_xmlbif, "xdsl": write_xdsl}


def _write(
    network: Network,
    writer: Callable[[Any], str],
    name_pattern: str,
    state_pattern: str,
    spell: Callable[[str], str],
) -> str:
    spellings: list[str] = []

    def placeholder(label: object, pattern: str) -> str:
        if not re.fullmatch(pattern, str(label)):
            raise InputError(f"this format cannot hold the label {label!r}; save as .npz")
        spellings.append(spell(str(label)))
        return f"label_{len(spellings) - 1:09}"

    as_text = [
        Categorical(str(v.name), tuple(map(str, v.states))) for v in network.schema.categorical
    ]
    variables = [
        Categorical(
            placeholder(variable.name, name_pattern),
            tuple(placeholder(state, state_pattern) for state in variable.states),
        )
        for variable in Schema(tuple(as_text)).categorical  # Labels must differ as text, too.
    ]
    text = writer(pgmpy_model(Schema(tuple(variables)), network.tables()))
    return re.sub(r"label_(\d{9})", lambda match: spellings[int(match[1])], text)


def _quoted(label: str) -> str:
    return label if re.fullmatch(_WORD, label) else f'"{label}"'


def _xml(label: str) -> str:
    return escape(label, {'"': "&quot;"})


def _flat(cpd: Any) -> str:
    return " ".join(map(repr, cpd.get_values().T.ravel().tolist()))


class _NETWriter(NETWriter):
    def net_cpd(self, name: str) -> str:
        nested = repr(np.moveaxis(self.tables[name], 0, -1).tolist())
        return nested.translate(str.maketrans("[]", "()", ","))


class _XMLBIFWriter(XMLBIFWriter):
    def get_values(self) -> None:
        for cpd in self.model.get_cpds():
            ElementTree.SubElement(self.definition[cpd.variable], "TABLE").text = _flat(cpd)


class _XDSLWriter(XDSLWriter):
    def __str__(self) -> str:
        for name, cpd in self.cpds.items():
            self.variables[name].find("probabilities").text = _flat(cpd)
        # GeNIe needs every parent listed before its children.
        self.root.find("nodes")[:] = [
            self.variables[name] for name in lexicographical_topological_sort(self.model)
        ]
        ElementTree.indent(self.root)
        return ElementTree.tostring(self.root, "utf-8", xml_declaration=True).decode() + "\n"

    def _create_extensions(self) -> None:
        """Only the names: pgmpy would add positions from Python's global random numbers."""
        extensions = ElementTree.SubElement(self.root, "extensions")
        genie = ElementTree.SubElement(extensions, "genie", version="1.0", name=self.network_id)
        for name in self.model:
            node = ElementTree.SubElement(genie, "node", id=name)
            ElementTree.SubElement(node, "name").text = name
