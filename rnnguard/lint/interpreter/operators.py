"""Arithmetic and comparison, on numbers, containers and tensors."""

import ast
import operator

from rnnguard.algebra import sizes
from rnnguard.algebra.padding import OPPOSITE_MASK
from rnnguard.algebra.sizes import Formula
from rnnguard.algebra.values import Packed, Value
from rnnguard.lint.core import lists
from rnnguard.lint.core.machine import Call, Machine
from rnnguard.lint.core.objects import (
    MAX_ITEMS,
    MAX_STRING,
    Array,
    Class,
    Constant,
    External,
    Function,
    HasAttributes,
    Items,
    Mapping,
    Obj,
    Partial,
    Returned,
    Unknown,
    as_size,
    bounded,
    exact_items,
    is_number,
    number,
    plain,
    truth,
    unwrap,
)
from rnnguard.lint.core.symbols import new_symbol, symbols_in
from rnnguard.lint.libraries import arrays
from rnnguard.lint.project.sites import Node
from rnnguard.lint.tensors import methods

_BINARY = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
}
_ORDER = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
_FORMULAS = {"add": sizes.add, "sub": sizes.subtract, "mul": sizes.multiply, "floordiv": sizes.divide}
_TENSORS = (Value, Array)
_NUMBERS = (int, float)
_OBJECTS = (Value, Array, Packed, Items, Mapping, HasAttributes, Function, Partial, Formula, tuple)


def binary(machine: Machine, op: ast.operator, left: Obj, right: Obj, node: Node) -> Obj:
    name, left, right = _BINARY.get(type(op), ""), plain(left), plain(right)
    if isinstance(left, _TENSORS) or isinstance(right, _TENSORS):
        return _of_tensors(machine, name, left, right, node)
    if isinstance(left, _NUMBERS) and isinstance(right, _NUMBERS):
        return _of_numbers(name, left, right)
    if isinstance(left, str):
        return _of_string(name, left, right)
    if name == "mul" and isinstance(right, (Items, tuple)):
        left, right = right, left
    if isinstance(left, (Items, tuple)):
        return _of_sequence(machine, name, left, right, node)
    return _of_symbols(machine, name, left, right, node)


def _of_tensors(machine: Machine, name: str, left: Obj, right: Obj, node: Node) -> Obj:
    if isinstance(left, Returned) or isinstance(right, Returned):
        return methods.misused(machine, "this arithmetic", node)
    call = Call(node, (unwrap(left), unwrap(right)))
    if isinstance(left, Value) or isinstance(right, Value):
        return methods.operate(machine, name, call)
    return arrays.computed(machine, name, call)


def _of_numbers(name: str, left: float, right: float) -> Obj:
    try:
        return number() if name == "pow" and abs(right) > 64 else bounded(getattr(operator, f"__{name}__")(left, right))
    except (ArithmeticError, AttributeError):
        return number()


def _of_string(name: str, left: str, right: Obj) -> Obj:
    if name == "add" and isinstance(right, str):
        return bounded(left + right)
    if name == "mul" and isinstance(right, int) and len(left) * right <= MAX_STRING:
        return left * max(right, 0)
    return Unknown()


def _of_sequence(machine: Machine, name: str, left: Obj, right: Obj, node: Node) -> Obj:
    items = machine.iterate(left, node)
    if name == "add":
        result = Items(*lists.joined(items, machine.iterate(right, node)))
    elif name == "mul" and items.is_exact and isinstance(right, int) and 0 <= right <= MAX_ITEMS:
        result = Items(items.items * right)
    elif name == "mul":
        result = Items(items.items, sizes.multiply(items.length, as_size(right)) or new_symbol())
    else:
        return Unknown()
    return result.items if isinstance(left, tuple) and result.is_exact else result


def _of_symbols(machine: Machine, name: str, left: Obj, right: Obj, node: Node) -> Obj:
    if name == "floordiv" and isinstance(left, Unknown) and machine.is_in_written_layer:
        _take_for_a_multiple(left, as_size(right))
    formula = _FORMULAS[name](as_size(left), as_size(right)) if name in _FORMULAS else None
    if isinstance(left, (int, Formula)) and isinstance(right, (int, Formula)) and name != "truediv":
        return new_symbol() if formula is None else formula
    others = [each for each in (left, right) if not is_number(each)]
    if len(others) == 1 and isinstance(others[0], Unknown):
        result: Obj = others[0].relative(rows=others[0].rows)
    elif isinstance(left, Unknown) and isinstance(right, Unknown) and left.rows and right.rows and name != "matmul":
        result = left.relative(rows=left.rows)  # with the samples first in both, they have one rank
    else:
        result = machine.unknown(node, *others) if others else number()
    if isinstance(result, Unknown):
        result.formula, result.is_present = formula, True
    return result


def _take_for_a_multiple(width: Unknown, heads: sizes.Size) -> None:
    """A width is divided by the number of heads only where that leaves no rest."""
    if isinstance(heads, Formula) and len(symbols_in(width.size)) == 1 and sizes.divide(width.size, heads) is None:
        width.formula = sizes.multiply(heads, new_symbol("head_size"))


def unary(machine: Machine, op: ast.unaryop, operand: Obj, node: Node) -> Obj:
    if isinstance(op, ast.Not):
        return Unknown() if truth(operand) is None else not truth(operand)
    if isinstance(op, ast.USub):
        return -operand if type(operand) is int else binary(machine, ast.Mult(), operand, -1, node)
    if isinstance(op, ast.Invert) and isinstance(operand, Value):
        return operand.made_by(OPPOSITE_MASK.get(operand.origin))
    return operand if isinstance(op, ast.UAdd) or isinstance(operand, Value | Array) else Unknown()


def compare(machine: Machine, op: ast.cmpop, left: Obj, right: Obj, node: Node) -> Obj:
    name, left, right = _ORDER.get(type(op)), plain(left), plain(right)
    if name and (isinstance(left, _TENSORS) or isinstance(right, _TENSORS)):
        return _of_tensors(machine, name, left, right, node)
    if name and isinstance(left, Unknown) and left.rows and is_number(right):
        return left.relative(rows=left.rows)  # a mask
    if isinstance(op, (ast.In, ast.NotIn)):
        result = _contains(right, left)
    elif isinstance(op, (ast.Eq, ast.NotEq, ast.Is, ast.IsNot)):
        result = same(left, right)
    elif isinstance(left, _NUMBERS) and isinstance(right, _NUMBERS):
        return getattr(operator, name or "")(left, right)
    else:
        result = None
    if result is None:
        return Unknown()
    return result != isinstance(op, (ast.NotEq, ast.IsNot, ast.NotIn))


def same(a: Obj, b: Obj, depth: int = 0) -> bool | None:
    if isinstance(a, Constant) and isinstance(b, Constant):
        return bool(a == b)
    if a is None or b is None:
        other = b if a is None else a
        is_present = isinstance(other, _OBJECTS) or (isinstance(other, Unknown) and other.is_present)
        return False if is_present else None
    if isinstance(a, int | Formula) and isinstance(b, int | Formula):
        return True if a == b else None  # a symbol may also be a position, and so zero
    if isinstance(a, tuple) and isinstance(b, tuple) and depth < 2:
        parts = {same(plain(x), plain(y), depth + 1) for x, y in zip(a, b, strict=False)}
        return False if len(a) != len(b) or False in parts else None if None in parts else True
    if isinstance(a, Class | External) and isinstance(b, Class | External):
        comparable = all(isinstance(each, Class) or each.name.startswith(_TYPES) for each in (a, b))
        return True if a == b else False if comparable else None
    return None


_TYPES = ("builtins.", "torch.Tensor", "torch.nn.LSTM", "torch.nn.GRU", "torch.nn.RNN")


def _contains(container: Obj, item: Obj) -> bool | None:
    if isinstance(container, str) and isinstance(item, str):
        return item in container
    if isinstance(container, Mapping) and isinstance(item, Constant):
        return True if item in container.entries else False if container.is_exact else None
    items = exact_items(container)
    found = {None} if items is None else {same(item, plain(each)) for each in items}
    return True if True in found else None if None in found else False
