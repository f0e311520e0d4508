"""A recorded call, as the rules are told of it."""

from torch import nn

from rnnguard.algebra.experiments import Action, Culprit
from rnnguard.experiments.recording.calls import is_packed
from rnnguard.experiments.recording.slots import RecordedCall


def module_of(call: RecordedCall) -> nn.Module | None:
    return call.module() if call.module else None


def is_bidirectional(call: RecordedCall) -> bool:
    return call.action is Action.RECURRENCE and bool(call.args[8 if is_packed(call.args) else 7])


def culprit(call: RecordedCall) -> Culprit:
    module = module_of(call)
    # Inside a library, the line alone would not say which of its layers is meant.
    is_library = module is not None and call.site.node is None
    name = type(module).__name__ if is_library or (call.action in _LAYERS and module is not None) else call.name
    return Culprit(call.action, name, is_bidirectional(call))


_LAYERS = (Action.RECURRENCE, Action.CELL)
