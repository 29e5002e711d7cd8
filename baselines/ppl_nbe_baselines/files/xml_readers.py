"""XMLBIF and XDSL files, through pgmpy's readers.

The subclasses refuse the kinds of node that pgmpy would drop or misread without a word, and leave
each table flat so that a misshapen one is reported by its variable.
"""

import io
from typing import Any

import numpy as np
from pgmpy.readwrite import XDSLReader, XMLBIFReader

from ppl_nbe.errors import InputError
from ppl_nbe.tables.schema import Categorical, Schema
from ppl_nbe_baselines.files.families import Family, assemble, numbers
from ppl_nbe_baselines.networks.network import Network


def read_xmlbif(data: bytes) -> Network:
    return _read(_XMLBIFReader, data, "XMLBIF")


def read_xdsl(data: bytes) -> Network:
    return _read(_XDSLReader, data, "XDSL")


def _read(reader_class: Any, data: bytes, name: str) -> Network:
    try:
        reader = reader_class(path=io.BytesIO(data))
        states = reader.variable_states
        variables = [
            Categorical(v.strip(), tuple(s.strip() for s in states[v])) for v in reader.variables
        ]
    except InputError:
        raise
    except (SyntaxError, ValueError) as error:
        raise InputError(f"it is not well-formed XML: {error}") from error
    except (AttributeError, LookupError) as error:
        raise InputError(f"it lacks a name or a state, or is not {name}") from error
    return assemble(Schema(tuple(variables)), reader.variable_CPD)


def _table(name: str, elements: list[Any]) -> np.ndarray:
    words = [word for element in elements for word in "".join(element.itertext()).split()]
    return numbers(words, f"the table of {name!r}")


class _XMLBIFReader(XMLBIFReader):
    def get_values(self) -> list[Family]:
        for variable in self.network.findall("VARIABLE"):
            if (kind := variable.get("TYPE", "nature")).lower() != "nature":
                raise InputError(
                    f"{variable.findtext('NAME')!r} is a {kind!r} node, not a chance one"
                )
        families = []
        for definition in self.network.findall("DEFINITION"):
            name = definition.findtext("FOR")
            parents = [parent.strip() for parent in self.variable_parents[name]]
            families.append(
                Family(name.strip(), parents, _table(name, definition.findall("TABLE")))
            )
        return families


class _XDSLReader(XDSLReader):
    def get_variables(self) -> list[str]:
        if self.network.find("dynamic") is not None:
            raise InputError("it is a dynamic network; unroll it first")
        self.cpt_elements = list(self.network.find("nodes"))
        for node in self.cpt_elements:
            if node.tag not in ("cpt", "deterministic"):
                raise InputError(
                    f"{node.get('id')!r} is a {node.tag!r} node; convert it to a table"
                )
        return list(super().get_variables())

    def get_parents(self) -> dict[str, list[str]]:
        parents = {n.get("id"): n.findtext("parents", "").split() for n in self.cpt_elements}
        from_agrum = any("aGrUM" in tag.get("app", "") for tag in self.network.iter("genie"))
        if from_agrum and (several := [name for name in parents if len(parents[name]) > 1]):
            raise InputError(
                f"pyAgrum wrote it, and may have ordered the table of {several[0]!r} unlike GeNIe, "
                "with the first parent varying fastest; save it as BIF instead"
            )
        return parents

    def get_values(self) -> list[Family]:
        families = []
        for name, node in zip(self.variables, self.cpt_elements, strict=True):
            if node.tag == "cpt":
                values = _table(name, node.findall("probabilities"))
            else:
                variable = Categorical(name, self.variable_states[name])
                codes = [variable.code(s) for s in node.findtext("resultingstates", "").split()]
                values = np.equal.outer(codes, range(len(variable.states))).ravel().astype(float)
            families.append(Family(name, self.variable_parents[name], values))
        return families
