"""Statements that compute a changed copy of a variable and drop it, as if the operation worked in place."""

import ast
import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple


class Effect(Enum):
    """What the statement was meant to change."""

    SIZES = auto()
    ORDER = auto()
    MASK = auto()
    VALUES = auto()


_NAMES = {
    Effect.SIZES: "view reshape view_as reshape_as flatten unflatten squeeze unsqueeze expand expand_as repeat tile "
    "repeat_interleave narrow pad cat concat",
    Effect.ORDER: "transpose permute t swapaxes swapdims movedim moveaxis flip roll index_select",
    Effect.MASK: "masked_fill masked_scatter index_fill tril triu",
    Effect.VALUES: "add sub mul div pow neg abs exp log sqrt lerp addcmul addcdiv clamp clip clamp_min clamp_max "
    "nan_to_num cumsum scatter scatter_add index_add index_copy index_put relu leaky_relu elu gelu silu tanh sigmoid "
    "softmax log_softmax dropout normalize layer_norm detach",
}
EFFECTS = {name: effect for effect, names in _NAMES.items() for name in names.split()}
MODULES = ("torch", "F", "nn.functional", "torch.nn.functional")

# Dropping these changes nothing, or nothing that goes unnoticed; but they may stand in a chain with the others.
_HARMLESS = {"contiguous", "clone", "to", "cpu", "cuda", "float", "long", "bool", "type_as"}
_WITHOUT_ARGUMENTS = {"log", "exp", "sqrt", "abs", "neg", "t", "relu", "tanh", "sigmoid", "detach"}
_PLAIN_BLOCK = re.compile(r"no_grad|inference_mode|enable_grad|set_grad_enabled|autocast")
_MEASURING = re.compile(r"time\w*|perf_counter\w*|monotonic\w*|default_timer|synchronize|record|manual_seed")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_LOOPS = (ast.For, ast.AsyncFor, ast.While)


class Discard(NamedTuple):
    statement: ast.Expr
    call: ast.Call  # the first of its chain that changes anything
    name: str
    subject: ast.expr  # the variable that it leaves as it was
    scope: ast.AST
    is_function: bool  # as in `torch.tanh(x)`

    @property
    def effect(self) -> Effect:
        return EFFECTS[self.name]


@lru_cache(maxsize=16)
def discards_in(tree: ast.Module) -> dict[ast.AST, Discard]:
    """By their calls. Whether the subject is a tensor is for the caller to tell."""
    return {each.call: each for each in _search(tree, [])}


def _search(node: ast.AST, around: list[ast.AST]) -> Iterator[Discard]:
    around = [node] if isinstance(node, _FUNCTIONS) else [*around, node]
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        block = getattr(node, field, [])
        for at, each in enumerate(block):
            if not isinstance(each, ast.Expr):
                yield from _search(each, around)
            elif (found := _discard(each, around[0])) and not _is_meant(found, block, at, around):
                yield found


def _discard(statement: ast.Expr, scope: ast.AST) -> Discard | None:
    node, first, is_function = statement.value, None, False
    while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and not is_function:
        name, owner = node.func.attr, node.func.value
        if (name not in EFFECTS and name not in _HARMLESS) or _may_write(node):
            return None
        first = (node, name) if name in EFFECTS else first
        is_function = not isinstance(owner, ast.Call) and ast.unparse(owner) in MODULES
        if not is_function and (_is_another_method(node, name) or ast.unparse(owner) == "self"):
            return None
        node = _operand(node) if is_function else owner
    return Discard(statement, *first, node, scope, is_function) if first and _variable(node) else None


def _is_another_method(call: ast.Call, name: str) -> bool:
    """By its arguments. A logger has a `log`, and a module's `softmax` may keep what it computes."""
    if name.endswith("softmax"):
        return not all(isinstance(each, ast.Constant | ast.UnaryOp) for each in call.args)
    return name in _WITHOUT_ARGUMENTS and bool(call.args or call.keywords)


def _may_write(call: ast.Call) -> bool:
    """`F.relu(x, True)` is in place too."""
    named = any((each.arg or "out").lower() in ("out", "inplace") for each in call.keywords)
    name = call.func.attr if isinstance(call.func, ast.Attribute) else ""
    flag_at = {"relu": 1, "silu": 1, "elu": 2, "leaky_relu": 2, "dropout": 3}.get(name, len(call.args))
    return named or len(call.args) > flag_at


def _operand(call: ast.Call) -> ast.expr:
    first = call.args[0] if call.args else ast.Constant(None)
    return first.elts[0] if isinstance(first, ast.Tuple | ast.List) and first.elts else first


def _variable(node: ast.expr) -> ast.Name | None:
    """The `x` of `x`, `x.grad.data` or `x[0]`."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node if isinstance(node, ast.Name) else None


def _is_meant(found: Discard, block: list[ast.stmt], at: int, around: list[ast.AST]) -> bool:
    """The call is there to be shown, to be timed, to warm something up, or to see whether it raises."""
    if isinstance(around[-1], ast.Module) and _ends_cell(block, at):
        return True
    is_tried = isinstance(around[-1], ast.Try | ast.TryStar) and bool(around[-1].handlers)
    if is_tried or getattr(found.scope, "name", "").startswith("test_") or any(map(_is_observing, around)):
        return True
    return _is_measured(found, block, at, around) or not _is_used_later(found, around)


def _ends_cell(block: list[ast.stmt], at: int) -> bool:
    """A notebook shows its value. In a script that was made from one, an empty line follows each cell."""
    return at + 1 == len(block) or block[at + 1].lineno > (block[at].end_lineno or 0) + 1


def _is_observing(node: ast.AST) -> bool:
    """As `pytest.raises` and profilers are."""
    items = node.items if isinstance(node, ast.With | ast.AsyncWith) else []
    return not all(_PLAIN_BLOCK.search(ast.unparse(each.context_expr)) for each in items)


def _is_measured(found: Discard, block: list[ast.stmt], at: int, around: list[ast.AST]) -> bool:
    if isinstance(loop := around[-1], ast.For) and all(isinstance(each, ast.Expr) for each in block):
        turns = {each.id for each in ast.walk(loop.target) if isinstance(each, ast.Name)}
        if turns.isdisjoint(each.id for each in ast.walk(found.statement) if isinstance(each, ast.Name)):
            return True  # the same call over and over
    calls = (each for near in block[max(at - 1, 0) : at + 2] for each in ast.walk(near) if isinstance(each, ast.Call))
    if any(_MEASURING.fullmatch(getattr(each.func, "attr", getattr(each.func, "id", ""))) for each in calls):
        return True
    text = ast.dump(found.call)
    later = (each for rest in block[at + 1 :] if not isinstance(rest, ast.Expr) for each in ast.walk(rest))
    return any(isinstance(each, ast.Call) and ast.dump(each) == text for each in later)  # made again, and kept


def _is_used_later(found: Discard, around: list[ast.AST]) -> bool:
    """Where nothing reads the unchanged tensor, nothing goes wrong."""
    variable, statement = _variable(found.subject), found.statement
    if isinstance(found.subject, ast.Attribute) or variable is None:
        return True  # its owner lives on
    loops = [each for each in around if isinstance(each, _LOOPS)]
    start = loops[0].lineno if loops else statement.lineno
    own = set(ast.walk(statement))
    names = (each for each in ast.walk(found.scope) if isinstance(each, ast.Name) and each not in own)
    return any(each.id == variable.id and each.lineno >= start and isinstance(each.ctx, ast.Load) for each in names)
