"""The interpreter's values, as the algebra's operations take them."""

import ast

from rnnguard.algebra import ops
from rnnguard.algebra.evidence.names import Hint, hints_of, size_arguments
from rnnguard.algebra.sizes import Formula
from rnnguard.algebra.values import Packed, Value
from rnnguard.lint.core.machine import Call, Machine
from rnnguard.lint.core.objects import Constant, Measured, Obj, Unknown, exact_items, plain, unwrap
from rnnguard.lint.project.syntax import remembered

CREATES = ("zeros", "ones", "empty", "rand", "randn", "full", "randint", "arange", "randperm")
_UNDERSTOOD = Value | Packed | Formula | Constant | slice | Unknown
_TAKES_A_COUNT = ("repeat_interleave", "one_hot", "narrow", "topk", "arange", "randperm", "unfold")


def converted(name: str, call: Call) -> tuple[list[object], dict[str, object]]:
    """Where an operation takes sizes, an unknown value is a symbol. Standing alone, it may be a whole shape."""
    takes_sizes = name in ops.TAKES_SIZES or name in ("repeat", "tile", *_TAKES_A_COUNT)
    first = int(name not in CREATES)
    one_by_one = name in _TAKES_A_COUNT or (takes_sizes and len(call.args) > first + 1)
    args = [_argument(each, one_by_one and at >= first, takes_sizes) for at, each in enumerate(call.args)]
    return args, {str(key): _argument(each, False, takes_sizes) for key, each in call.kwargs.items()}


def _argument(obj: Obj, is_size: bool, holds_sizes: bool, depth: int = 0) -> object:
    if isinstance(obj, (Value, int)):
        return obj
    obj = plain(unwrap(obj))
    if isinstance(obj, Unknown) and (is_size or (holds_sizes and obj.is_number)):
        return obj.size
    if (items := exact_items(obj)) is not None and depth < 2:
        return [_argument(each, holds_sizes, holds_sizes, depth + 1) for each in items]
    return obj if isinstance(obj, _UNDERSTOOD) else Unknown()


def hints(machine: Machine, name: str, call: Call) -> list[Hint]:
    """How each size was written, and which axis it was read off, through however many variables."""
    loose = call.args[name not in CREATES :]
    sizes = next(filter(None, map(exact_items, (*call.args, *call.kwargs.values()))), loose)
    written = _written(call.node) if isinstance(call.node, ast.Call) else []
    if len(written) != len(sizes):
        written = [Hint()] * len(sizes)
    axes = [size.axis if isinstance(size, Measured) else None for size in sizes]
    named = zip(written, axes, strict=True)
    return [Hint("" if machine.is_conditional else hint.name, hint.role, hint.computed, axis) for hint, axis in named]


@remembered
def _written(call: ast.Call) -> list[Hint]:
    return hints_of(size_arguments(call))
