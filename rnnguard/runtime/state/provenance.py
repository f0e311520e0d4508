"""Where a size came from, and what it is called. Read from the source, never from the user's variables."""

import ast
from dataclasses import replace
from functools import lru_cache

from rnnguard.algebra.axes import Axis, Layout
from rnnguard.algebra.evidence.given import name_axes
from rnnguard.algebra.evidence.names import (
    Hint,
    einops_input,
    hints_of,
    names_given,
    roles_of_names,
    size_arguments,
    size_read,
)
from rnnguard.algebra.values import Value
from rnnguard.runtime.state.sites import SourceSite


@lru_cache(maxsize=4096)
def _names(node: ast.AST) -> dict[int, str]:
    return names_given(node, lambda child: getattr(child, "parent", None))


@lru_cache(maxsize=4096)
def _written_sizes(call: ast.Call) -> list[tuple[ast.expr, Hint]]:
    nodes = size_arguments(call)
    return list(zip(nodes, hints_of(nodes), strict=True))


def _axis_at(layout: Layout, position: int) -> Axis | None:
    dim = layout[position] if -len(layout) <= position < len(layout) else ()
    return dim[0] if len(dim) == 1 else None


class Provenance:
    def __init__(self) -> None:
        self._layouts: dict[ast.AST, Layout] = {}  # of the tensor whose size an expression last read
        self._variables: dict[tuple[int, str], Axis] = {}

    def note_size_read(self, site: SourceSite, value: Value) -> None:
        if site.node is None or value.layout is None:
            return
        self._layouts[site.node] = value.layout
        if names := _names(site.node):
            name_axes(value, names, site)
            for position, name in names.items():
                if axis := _axis_at(value.layout, position):
                    self._variables[site.scope, name] = axis
                else:
                    self._variables.pop((site.scope, name), None)

    def size_hints(self, site: SourceSite) -> list[Hint]:
        if not isinstance(site.node, ast.Call):
            return []
        written = _written_sizes(site.node)
        return [replace(hint, axis=axis) if (axis := self._source_of(node, site)) else hint for node, hint in written]

    def _source_of(self, node: ast.expr, site: SourceSite) -> Axis | None:
        if isinstance(node, ast.Name):
            return self._variables.get((site.scope, node.id))
        if read := size_read(node):
            return _axis_at(self._layouts.get(node.value if isinstance(node, ast.Subscript) else node, ()), read[1])
        return None


@lru_cache(maxsize=4096)
def _groups(node: ast.AST | None) -> list[list[str]]:
    return einops_input(node) if isinstance(node, ast.Call) else []


def note_einops_input(site: SourceSite, value: Value) -> None:
    groups = _groups(site.node)
    if value.layout and len(groups) == value.rank:
        name_axes(value, {at: group[0] for at, group in enumerate(groups) if len(group) == 1}, site)


def einops_hints(site: SourceSite, value: Value) -> list[Hint]:
    """For the first of its reshapes, which takes the groups apart."""
    groups = _groups(site.node)
    names = [name for group in groups for name in group]
    if not value.layout or not len(names) > len(groups) == value.rank:
        return []
    return [Hint(name, role) for name, role in zip(names, roles_of_names(names), strict=True)]
