"""Reading a tensor's sizes, and the names that they are given."""

import ast

from rnnguard.algebra.axes import size_of
from rnnguard.algebra.evidence.given import name_axes
from rnnguard.algebra.evidence.names import names_given
from rnnguard.algebra.values import Value
from rnnguard.lint.core.machine import Machine
from rnnguard.lint.core.objects import Measured, Obj, ShapeOf, Unknown, plain
from rnnguard.lint.core.symbols import new_symbol
from rnnguard.lint.project.sites import Node
from rnnguard.lint.project.syntax import remembered


@remembered
def _parents(assignment: ast.Assign | ast.AnnAssign) -> dict[ast.AST, ast.AST]:
    """Only along the ways from `x.shape` up to the assignment that `names_given` follows."""
    parents: dict[ast.AST, ast.AST] = {}
    pending: list[tuple[ast.AST | None, ast.AST]] = [(assignment.value, assignment)]
    while pending:
        node, parent = pending.pop()
        if isinstance(node, ast.Tuple):
            pending += [(each, node) for each in node.elts]
        elif isinstance(node, ast.Subscript):
            pending.append((node.value, node))
        if isinstance(node, ast.Tuple | ast.Subscript | ast.Call | ast.Attribute):
            parents[node] = parent
    return parents


def read_names(machine: Machine, tensor: Value, node: Node) -> None:
    parents = _parents(machine.frame.assignment) if machine.frame.assignment else {}
    if node in parents and not machine.is_conditional and (names := names_given(node, parents.get)):
        name_axes(tensor, names, machine.site(node))


def shape(machine: Machine, tensor: Value | Unknown, node: Node) -> Obj:
    if isinstance(tensor, Unknown):
        return ShapeOf(tensor)
    read_names(machine, tensor, node)
    return tuple(size_along(machine, tensor, at, node) for at in range(tensor.rank))


def size_along(machine: Machine, tensor: Value | Unknown, position: Obj, node: Node) -> Obj:
    position = plain(position)
    if not isinstance(position, int):
        return new_symbol()
    if isinstance(tensor, Unknown):
        return tensor.shape.get(position) or tensor.shape.setdefault(position, new_symbol())
    if not -tensor.rank <= position < tensor.rank:
        return new_symbol()
    dim = tensor.dims[position]
    return Measured(dim[0].size, dim[0]) if len(dim) == 1 else size_of(dim) or new_symbol()


def entry(machine: Machine, whole: ShapeOf, index: Obj, node: Node) -> Obj:
    if not isinstance(index, slice):
        return size_along(machine, whole.tensor, index, node)
    if index.start is None and index.step is None and isinstance(index.stop, int) and 0 < index.stop <= 8:
        return tuple(size_along(machine, whole.tensor, at, node) for at in range(index.stop))
    return Unknown()
