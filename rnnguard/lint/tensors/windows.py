"""Samples that are windows of one series, as in `[series[i : i + 30] for i in range(n)]`."""

import ast
from dataclasses import dataclass

from rnnguard.algebra.axes import Axis, assert_role, holds, peers_of, sole
from rnnguard.algebra.events import LayerCall
from rnnguard.algebra.evidence.claims import Claim, Kind, Role
from rnnguard.algebra.evidence.given import name_axes
from rnnguard.algebra.evidence.names import name_of, role_of_name
from rnnguard.algebra.mark_base import Change, Mark
from rnnguard.algebra.marks import Pass, Start, Tokens
from rnnguard.algebra.sizes import Formula, Size
from rnnguard.algebra.values import Value
from rnnguard.lint.core.machine import Machine
from rnnguard.lint.core.objects import Unknown, first_axis
from rnnguard.lint.project.sites import Node, NodeSite
from rnnguard.lint.project.syntax import remembered


@dataclass(eq=False)
class Windows(Mark):
    """Each entry along `rows` is another stretch of `steps`."""

    rows: Axis
    steps: Axis
    lost_by = Change.UNKNOWN | Change.LAYER


def start_of(sample: Value | Unknown) -> Size:
    """Where a sample begins in the series that it was cut from."""
    axis = first_axis(sample)
    return axis.window.start if axis and axis.window else None


def are_many(parts: list[Value], count: Size) -> bool:
    """Many short stretches are samples. A few long ones, each a step later than the last, are the steps."""
    if start_of(parts[0]) == start_of(parts[-1]):
        return False
    width = parts[-1].shape[0] if parts[-1].rank else None
    if isinstance(width, int):
        return not isinstance(count, int) or count > width
    # As in `range(len(series) - width)`.
    return isinstance(width, Formula) and isinstance(count, Formula) and len(count) > len(width)


def note(site: NodeSite, batch: Value, sample: Value | Unknown) -> None:
    """`sample` stands for any of the rows of `batch`."""
    was_cut = isinstance(sample, Value) and any(holds(sample.dims[:1], each.steps) for each in sample.all(Windows))
    if (was_cut or isinstance(start_of(sample), Formula)) and batch.rank > 1 and not batch.has(Pass):
        batch.marks = batch.marked(Windows(site, batch.dims[0][0], batch.dims[1][0])).marks


def learn(call: LayerCall) -> None:
    """A text's windows that are one token apart read alike along both axes, and a carried state may link any."""
    time, batch = call.time_and_batch
    if not call.padded or call.padded.has(Tokens) or call.start is Start.CARRIED or not (rows := sole(time)):
        return
    for each in call.padded.all(Windows):
        if rows.track is each.rows.track and not rows.used_as and holds([batch], each.steps):
            assert_role(rows, Claim(Role.BATCH, Kind.CUT_WINDOWS, each.site, peers_of([batch])))


def read_widths(machine: Machine, part: Value, node: Node) -> None:
    """The name in `data[i : i + batch_size]` says what that axis is."""
    if not isinstance(node, ast.Subscript) or machine.is_conditional:
        return
    for at, cut in enumerate(node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]):
        if not isinstance(cut, ast.Slice):
            return
        match cut:
            case ast.Slice(lower=ast.Name(id=start), upper=ast.BinOp(ast.Name(id=again), ast.Add(), width)):
                name = name_of(width)
                if start == again and (role_of_name(name) is not Role.BATCH or _strides(machine, start, name)):
                    name_axes(part, {at: name}, machine.site(node), Kind.NAMED_IN_SLICE)


def _strides(machine: Machine, counter: str, width: str) -> bool:
    """Minibatches lie end to end. Slices that start anywhere are windows, whatever their width is called."""
    trees = (tree for unit, tree in machine.project.trees(machine.frame.unit.path) if unit is machine.frame.unit)
    scope = machine.frame.function.node if machine.frame.function else next(trees)
    return (counter, width) in _counted_loops(scope)


@remembered
def _counted_loops(scope: ast.AST) -> set[tuple[str, str]]:
    """The variable and the step of each loop over a `range`, which a progress bar may wrap."""
    loops = (node for node in ast.walk(scope) if isinstance(node, ast.For | ast.comprehension))
    return {
        (name_of(loop.target), name_of(call.args[2]))
        for loop in loops
        for call in ast.walk(loop.iter)
        if isinstance(call, ast.Call) and name_of(call.func).endswith("range") and len(call.args) == 3
    }
