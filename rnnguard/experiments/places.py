"""A recorded call, as the rules are told of it."""

import ast

from torch import nn

from rnnguard.algebra.experiments import Action, Culprit
from rnnguard.experiments.recording.calls import is_packed
from rnnguard.experiments.recording.slots import RecordedCall


def module_of(call: RecordedCall) -> nn.Module | None:
    return call.module() if call.module else None


def is_bidirectional(call: RecordedCall) -> bool:
    return call.action is Action.RECURRENCE and bool(call.args[8 if is_packed(call.args) else 7])


def is_fixed_index(call: RecordedCall) -> bool:
    """Whether it takes the same entries each time: none that a tensor or a variable, as of a loop, has chosen."""
    node = call.site.node
    written = [node.slice] if isinstance(node, ast.Subscript) else []
    if isinstance(node, ast.Call) and getattr(node.func, "attr", None) == call.name:
        written = node.args
    names = {each.id for part in written for each in ast.walk(part) if isinstance(each, ast.Name)}
    return len(call.inputs) == 1 and names <= {"self"}


def culprit(call: RecordedCall) -> Culprit:
    # Inside a library, the line alone would not say which of its layers is meant.
    is_module = call.module_class and (call.site.node is None or call.action in _LAYERS)
    name = call.module_class if is_module else call.name
    return Culprit(call.action, name, is_bidirectional(call))


_LAYERS = (Action.RECURRENCE, Action.CELL)
