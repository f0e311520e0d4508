"""A tensor's attributes and methods, and the way into the algebra's operations."""

import ast

from rnnguard.algebra import ops
from rnnguard.algebra.events import Backward, StateMisuse
from rnnguard.algebra.evidence.names import Hint
from rnnguard.algebra.mark_base import Change
from rnnguard.algebra.marks import Attached
from rnnguard.algebra.origins import Created
from rnnguard.algebra.sizes import Size, product
from rnnguard.algebra.values import Value
from rnnguard.lint.core.machine import Call, Machine, Method, bound
from rnnguard.lint.core.objects import Array, Items, Obj, Returned, Unknown, number, truth
from rnnguard.lint.core.symbols import new_symbol, random_symbol
from rnnguard.lint.project.sites import Node
from rnnguard.lint.tensors import arguments, attention, dtypes, indexing, joins, recurrence, shapes, squeezing, unknowns
from rnnguard.lint.tensors.results import adopt, overwrite

_PROPERTIES = ("T", "mT", "H", "mH", "data", "real", "imag")
_QUERIES = ("size", "dim", "ndimension", "numel", "nelement", "item", "tolist", "numpy", "backward")
_ENTRYWISE = (ops.pointwise.arithmetic, ops.pointwise.compare)
_PRODUCTS = (ops.networks.matmul, ops.networks.einsum)
_DETAILS = ("device", "dtype", "grad", "is_cuda", "requires_grad")


def is_member(name: str) -> bool:
    return name in _QUERIES or name == "shape" or ops.canonical(name) in ops.OPERATIONS


def attribute(machine: Machine, tensor: Value, name: str, node: Node) -> Obj:
    if name == "shape":
        return shapes.shape(machine, tensor, node)
    if name == "astype":  # what came from out of sight may be an array
        return bound(method, tensor, "type")
    if name == "ndim":
        return tensor.rank
    if name in _PROPERTIES:
        return operate(machine, name, Call(node, (tensor,)))
    return Unknown(name) if name in _DETAILS else bound(method, tensor, name)


def attribute_of_unknown(machine: Machine, owner: Unknown, name: str, node: Node) -> Obj:
    """Calling a tensor's method on it is the only sign that it is a tensor."""
    is_called = node in machine.callees
    if name == "shape":
        return shapes.shape(machine, owner, node)
    if is_called and name in ("astype", "copy", "to_numpy", "numpy"):
        return Method(lambda *_: owner.relative(rows=owner.rows))
    if is_called and is_member(name):
        return bound(method, owner, name)
    return owner.relative() if name == "T" else machine.child(owner, name, node, keeps_rows=not is_called)


def method(machine: Machine, tensor: Value | Unknown, call: Call, name: str) -> Obj:
    call = call.on(tensor)
    if name == "size":
        if len(call.args) == 1 and not call.kwargs:
            return shapes.shape(machine, tensor, call.node)
        if isinstance(tensor, Value):
            shapes.read_names(machine, tensor, call.node)
        return shapes.size_along(machine, tensor, call.get(1, "dim"), call.node)
    if name == "backward":
        backward(machine, call)
        return None
    if name == "item":
        return random_symbol() if isinstance(tensor, Value) and tensor.origin is Created.RANDINT else number()
    if name in _QUERIES:
        return _query(machine, tensor, name, call.node) if isinstance(tensor, Value) else machine.unknown(call.node)
    result = operate(machine, ops.canonical(name), call)
    if name.endswith("_") and isinstance(tensor, Value):
        if ops.canonical(name) not in ops.OPERATIONS and not name.startswith(("resize", "set", "as_strided")):
            return tensor  # new numbers in the same places
        overwrite(machine, tensor, result, call.node)
        _turn_owner(machine, result, call.node)
    return result


def _turn_owner(machine: Machine, result: Obj, node: Node) -> None:
    """`x.data.t_()` turned `x` too, in the torch for which such code was written."""
    match node:
        case ast.Call(ast.Attribute(ast.Attribute(ast.Name() as name, "data"), "t_" | "transpose_")):
            if isinstance(owner := machine.evaluate(name), Value):
                overwrite(machine, owner, result, node)


def backward(machine: Machine, call: Call) -> None:
    loss = call.get(0)
    machine.losses += 1
    if isinstance(loss, Value) and not machine.is_conditional:
        keeps_graph = any(
            truth(call.get(at, name, False)) is not False for at, name in enumerate(("retain_graph", "create_graph"), 2)
        )
        context = machine.context("backward", call.node)
        ops.losses.backward(context, Backward(context.site, loss, False if keeps_graph else None))
        for attached in loss.all(Attached) if keeps_graph else ():
            attached.freed_at = None


def _query(machine: Machine, tensor: Value, name: str, node: Node) -> Obj:
    if name == "numpy":
        return Array(tensor.view(tensor.dims, Change.DETACH))
    if name == "tolist":
        return _as_lists(tensor.shape, tensor.origin is Created.RANDINT)
    return tensor.rank if "dim" in name else product(tensor.shape) or new_symbol()


def _as_lists(shape: tuple[Size, ...], is_random: bool) -> Obj:
    if not shape:
        return random_symbol() if is_random else number()
    return Items([_as_lists(shape[1:], is_random) for _ in range(1 + (len(shape) == 1))], shape[0])


def misused(machine: Machine, use: str, node: Node) -> Obj:
    if not machine.handlers:
        machine.judge(StateMisuse(machine.site(node), use))
    return Unknown()


def operate(machine: Machine, name: str, call: Call, hints: list[Hint] | None = None) -> Obj:
    """Apply one of the algebra's operations. What it cannot follow is unknown."""
    first, function = call.get(0, "input"), ops.OPERATIONS.get(name)
    if name in _SPECIAL and (result := _SPECIAL[name](machine, call, name)) is not None:
        return result
    if isinstance(first, Returned) and function:
        return misused(machine, f"`{name}`", call.node)
    if function is None or call.more_args or call.more_kwargs:
        return machine.unknown(call.node, *call.args)
    if name == "bmm":
        machine.need_rank(call.get(1, "mat2"), 3, certain=True)
    if isinstance(first, Unknown) and _needs_first(name, call):
        return unknowns.operate(machine, name, call, first)
    if function in _ENTRYWISE and not call.tensors:
        return machine.unknown(call.node)
    if function in _ENTRYWISE and unknowns.may_add_axes(name, call):
        return unknowns.combined(machine, name, call)
    recurrence.note_use(machine, name, call)
    if hints is None:
        hints = arguments.hints(machine, name, call) if name in ops.TAKES_SIZES else []
    result = ops.apply(machine.context(name, call.node, hints), *arguments.converted(name, call))
    if isinstance(result, Value):
        result.dtype = dtypes.of_result(name, call, result)
        result = attention.after_weighing(machine, result, call) if function in _PRODUCTS else result
    return adopt(machine, result, call)


def _needs_first(name: str, call: Call) -> bool:
    if ops.OPERATIONS[name] in _ENTRYWISE:
        return not any(isinstance(each, Value) for each in call.args)
    return name not in arguments.CREATES and not name.startswith("new")


# Where the algebra would need every size as a number. Each gives `None` to leave the call to it after all.
_SPECIAL = {"squeeze": squeezing.squeeze, "unbind": indexing.unbind, "split": indexing.split, "chunk": indexing.split}
_SPECIAL |= dict.fromkeys(joins.NAMES, joins.join)
