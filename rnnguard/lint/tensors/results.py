"""The algebra's results, as the interpreter keeps them."""

from rnnguard.algebra.axes import Layout
from rnnguard.algebra.mark_base import Change
from rnnguard.algebra.marks import AssumedRank, Pass
from rnnguard.algebra.origins import Padding, ResultOf
from rnnguard.algebra.values import Value
from rnnguard.lint.core.machine import Call, Machine
from rnnguard.lint.core.objects import Items, Obj, Unknown, with_fields
from rnnguard.lint.core.symbols import new_dim, with_symbols
from rnnguard.lint.project.sites import Node

MAX_AXES = 16
MAX_SIZE = 2**48


def adopt(machine: Machine, result: object, call: Call) -> Obj:
    if isinstance(result, (tuple, list)):
        machine.step(len(result))
        parts = [adopt(machine, each, call) for each in result]
        return (
            with_fields(("values", "indices"), parts) if isinstance(result, tuple) and len(parts) == 2 else Items(parts)
        )
    if isinstance(result, Value) and result.layout is not None and 0 in result.shape:
        return Unknown()  # with a rank it would get sizes, which are 1 or more
    if not isinstance(result, Value) or result.layout is None or not _is_sound(result.layout):
        return machine.unknown(call.node, result if isinstance(result, Value) else None, *call.args)
    machine.step(8 + len(result.marks) // 4)
    result.layout = with_symbols(result.layout)
    if machine.model_depth and result.has(Pass) and not machine.is_conditional:
        machine.last_followed = result
    return result


def _is_sound(dims: Layout) -> bool:
    """Nothing is concluded about an empty tensor, or one that could never be made."""
    for dim in dims:
        for axis in dim:
            if isinstance(axis.size, int) and not 0 < axis.size < MAX_SIZE:
                return False
    return sum(map(len, dims)) <= MAX_AXES and all(dims)


def overwrite(machine: Machine, tensor: Value, result: Obj, node: Node) -> None:
    """An operation in place. The journal cannot undo it, so one that may not have run leaves nothing known."""
    if isinstance(tensor.origin, ResultOf | Padding) and tensor.origin is not ResultOf.FINAL_STATE:
        tensor.origin = None
    if isinstance(result, Value) and not machine.is_conditional:
        tensor.layout, tensor.marks = result.layout, result.marks
    elif isinstance(result, Value) and result.dims == tensor.dims:
        tensor.marks = {key: mark for key, mark in tensor.marks.items() if key in result.marks}
    else:
        tensor.layout = tuple(new_dim() for _ in tensor.dims)
        tensor.marks = tensor.view(None, Change.UNKNOWN).marked(AssumedRank(machine.site(node))).marks
