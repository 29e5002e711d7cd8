"""Pictures of a network's graph and of a variable's tree.

Both are laid out in inches, with a unit of the axes an inch, so that text fits its box. The
layout is ours, as the libraries need Graphviz, are under the GPL, or give every node one width.
"""

import itertools
import textwrap
from collections.abc import Hashable, Iterator
from statistics import fmean
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path
from scipy.optimize import isotonic_regression

from ppl_nbe.errors import Declined, InputError
from ppl_nbe.limits import MAX_DRAWN_ITEMS
from ppl_nbe_baselines.networks.conditionals import as_tree
from ppl_nbe_baselines.networks.display import condition
from ppl_nbe_baselines.networks.network import Network

_POINTS, _CHARACTER, _LINE, _GAP = 9, 0.075, 0.15, 0.16
_LARGEST_FIGURE = 30
_VARIABLE, _LEAF, _FOLDED, _INK = "#dbe9f6", "#fdf0d5", "#eeeeee", "#555555"

Point = tuple[float, float]


class _Box(NamedTuple):
    text: str
    x: float
    y: float
    color: str = _VARIABLE

    @property
    def top(self) -> Point:
        return self.x, self.y + _height(self.text) / 2

    @property
    def bottom(self) -> Point:
        return self.x, self.y - _height(self.text) / 2


class _Arrow(NamedTuple):
    points: list[Point]
    text: str = ""


def draw_graph(network: Network, ax: Axes | None) -> Axes:
    """Layers of variables, with each long edge threaded through the layers that it crosses."""
    _require_drawable(len(network.schema) + len(network.edges), "use plot_tree for one variable")
    labels = [_wrapped(name) for name in network.schema.names]
    depths = _depths(network)
    layers: list[list[Hashable]] = [[] for _ in range(max(depths) + 1)]
    routes: list[list[Hashable]] = []
    for child, conditional in enumerate(network.conditionals):
        layers[depths[child]].append(child)
        for parent in conditional.parents:
            crossed = range(depths[parent] + 1, depths[child])
            routes.append([parent, *((parent, child, depth) for depth in crossed), child])
            for depth in crossed:
                layers[depth].append((parent, child, depth))

    x = _positions(layers, routes, dict(enumerate(map(_width, labels))))
    step = max(map(_height, labels)) + 0.4 + 0.02 * np.ptp(list(x.values()))
    boxes = [_Box(label, x[v], -step * depths[v]) for v, label in enumerate(labels)]
    arrows = []
    for child, conditional in enumerate(network.conditionals):
        for parent in conditional.parents:
            crossed = range(depths[parent] + 1, depths[child])
            bends = [(x[parent, child, depth], -step * depth) for depth in crossed]
            points = [boxes[parent].bottom, *bends]
            # Arrowheads spread along the child's top, each toward where it comes from.
            reach = _width(labels[child]) * 0.4 * np.tanh(points[-1][0] - x[child])
            arrows.append(_Arrow([*points, (x[child] + reach, boxes[child].top[1])]))
    return _draw(boxes, arrows, ax)


def _depths(network: Network) -> list[int]:
    """Each variable's layer: below its parents, and a root just above its nearest child."""
    depths = [0] * len(network.schema)
    children: list[list[int]] = [[] for _ in depths]
    for child in network.order:
        for parent in network.conditionals[child].parents:
            depths[child] = max(depths[child], depths[parent] + 1)
            children[parent].append(child)
    for variable in reversed(network.order):
        if len(children[variable]) > len(network.conditionals[variable].parents):
            depths[variable] = min(depths[child] for child in children[variable]) - 1
    return depths


def _positions(
    layers: list[list[Hashable]], routes: list[list[Hashable]], widths: dict[Hashable, float]
) -> dict[Hashable, float]:
    """Sweep down and up, moving each node as near its neighbours' mean as spacing allows."""
    above: dict[Hashable, list[Hashable]] = {node: [] for layer in layers for node in layer}
    below: dict[Hashable, list[Hashable]] = {node: [] for node in above}
    for route in routes:
        for upper, lower in itertools.pairwise(route):
            above[lower].append(upper)
            below[upper].append(lower)
    both = {node: above[node] + below[node] for node in above}

    x = dict.fromkeys(above, 0.0)
    for sweep, neighbours in enumerate([above, below] * 6 + [both] * 8):
        for layer in layers[:: -1 if sweep % 2 else 1]:
            wanted = {n: fmean([x[m] for m in neighbours[n] or both[n] or [n]]) for n in layer}
            layer.sort(key=wanted.__getitem__)
            room = np.array([widths.get(node, 0) + _GAP for node in layer])
            packed = room.cumsum() - room / 2
            slack = isotonic_regression([wanted[node] for node in layer] - packed).x
            x.update(zip(layer, packed + slack, strict=True))
    return x


def draw_tree(network: Network, child: int, max_depth: int, ax: Axes | None) -> Axes:
    """Tests from the top down, and at each leaf its likeliest states."""
    if not isinstance(max_depth, int) or not 1 <= max_depth <= 100:
        raise InputError(f"max_depth must be a whole number from 1 to 100, not {max_depth!r}")
    tree, variables = as_tree(network.conditionals[child]), network.schema.categorical
    boxes: list[_Box] = []
    arrows: list[_Arrow] = []
    right = 0.0

    def leaves_under(node: int) -> Iterator[int]:
        nodes = [node]
        for below in nodes:
            if below < 0:
                yield below
            else:
                nodes.extend(tree.outcomes(below))

    def place(node: int, depth: int, rule: str) -> _Box:
        """Lay out a subtree to the right of those before it, and return its root."""
        nonlocal right
        _require_drawable(len(boxes), "lower max_depth")
        if node >= 0 and depth < max_depth:
            tested = variables[tree.tested[node]]
            rules = {n: _wrapped(condition(tested, c)) for n, c in tree.outcomes(node).items()}
            below = [place(branch, depth + 1, text) for branch, text in rules.items()]
            box = _Box(_wrapped(tested.name), (below[0].x + below[-1].x) / 2, -1.1 * depth)
            for end, text in zip(below, rules.values(), strict=True):
                corner = box.y - 0.35
                points = [box.bottom, (box.x, corner), (end.x, corner), end.top]
                arrows.append(_Arrow(points, text))
        else:
            if node < 0:
                text = _likeliest(variables[child].states, tree.distributions[~node])
            else:
                text = f"{sum(1 for _ in leaves_under(node))} leaves"
            room = max(_width(text), _width(rule)) + _GAP
            y = -1.1 * depth + (_height("") - _height(text)) / 2
            box = _Box(text, right + room / 2, y, _LEAF if node < 0 else _FOLDED)
            right += room
        boxes.append(box)
        return box

    place(0 if len(tree.tested) else -1, 0, "")
    ax = _draw(boxes, arrows, ax)
    given = " | parents" if tree.parents else ""
    ax.set_title(f"P({variables[child].name}{given})", parse_math=False)
    return ax


def _likeliest(states: tuple, distribution: np.ndarray, most: int = 6) -> str:
    shown = np.sort(np.argsort(-distribution, kind="stable")[:most])
    lines = [f"{_wrapped(states[code], lines=1)}: {distribution[code]:.3g}" for code in shown]
    return "\n".join(lines + ["..."] * (len(states) > most))


def _draw(boxes: list[_Box], arrows: list[_Arrow], ax: Axes | None) -> Axes:
    """Draw at full size on new axes, and shrunk to fit on the caller's."""
    corners = [point for arrow in arrows for point in arrow.points]
    for box in boxes:
        half = _width(box.text) / 2
        corners += [(box.x - half, box.bottom[1]), (box.x + half, box.top[1])]
    low, high = np.min(corners, axis=0) - _GAP, np.max(corners, axis=0) + _GAP
    size = high - low
    if ax is None:
        width, height = size * min(1, _LARGEST_FIGURE / size.max())
        figure = plt.figure(figsize=(max(width, 2.5), height + 0.4))  # With room for a title.
        ax = figure.add_axes((0, 0, 1, height / (height + 0.4)))
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    ax.set_axis_off()
    ax.apply_aspect()
    scale = (ax.get_window_extent().size / size).min() / ax.figure.dpi
    lettering = {"ha": "center", "va": "center", "size": _POINTS * scale, "parse_math": False}

    for points, text in arrows:
        style = {"arrowstyle": "-|>", "color": _INK, "lw": 0.8 * scale, "shrinkA": 0, "shrinkB": 0}
        ax.add_patch(FancyArrowPatch(path=Path(points), mutation_scale=9 * scale, **style))
        if text:
            (x, upper), (_, lower) = points[-2:]
            ax.text(x, (upper + lower) / 2 + 0.03, text, bbox=_BLANK, **lettering)
    for box in boxes:
        width, height = _width(box.text), _height(box.text)
        corner, rounded = (box.x - width / 2, box.bottom[1]), "round,pad=0,rounding_size=0.06"
        ax.add_patch(
            FancyBboxPatch(corner, width, height, rounded, fc=box.color, ec=_INK, lw=0.8 * scale)
        )
        ax.text(box.x, box.y, box.text, **lettering)
    return ax


_BLANK = {"facecolor": "white", "edgecolor": "none", "pad": 1}


def _wrapped(label: object, lines: int = 2, columns: int = 18) -> str:
    wrapped = textwrap.wrap(str(label), columns)
    return "\n".join(wrapped[:lines]) + ("…" if len(wrapped) > lines else "")


def _width(text: str) -> float:
    """Capitals are about a quarter wider than other characters."""
    lengths = [len(line) + sum(map(str.isupper, line)) / 4 for line in text.split("\n")]
    return max(lengths) * _CHARACTER + _GAP


def _height(text: str) -> float:
    return (text.count("\n") + 1) * _LINE + 0.12


def _require_drawable(items: int, advice: str) -> None:
    if items > MAX_DRAWN_ITEMS:
        raise Declined(f"a drawing holds up to {MAX_DRAWN_ITEMS:,} nodes and edges; {advice}")
