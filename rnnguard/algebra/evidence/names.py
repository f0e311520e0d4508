"""What the names in a line of source say about axes: `randint(0, v, (batch, seq_len))`, `B, T, C = x.shape`."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from rnnguard.algebra.axes import Axis
from rnnguard.algebra.evidence.claims import Role

_COUNT = r"(?:(?:n|num|nb|no|max|total|cur|curr|current|this|real|actual|eff|effective)_?)?"
_SPLIT = r"(?:(?:train|training|eval|test|val|valid|dev|micro|mini|local|global|per_device)_?)?"
_SIDE = r"(?:(?:src|source|tgt|trg|target|in|input|out|output|enc|encoder|dec|decoder|pad|padded|max|x|y)_?)?"
_PATTERNS = {
    Role.BATCH: rf"{_COUNT}{_SPLIT}(?:batch(?:_?(?:size|sz|dim))?|bsz?|b_?size|b_sz|mb(?:_?size)?)"
    r"|(?:n|num)_?(?:envs?|seqs|sequences|examples)|envs|len\((?:(?:mini_?)?batch|seqs|sequences|examples|lengths|lens)\)",
    Role.TIME: (
        rf"{_COUNT}{_SIDE}(?:(?:seq|sequence|sent|sentence|time|context|ctx|history|hist|window|clip)"
        r"_?(?:len|length|steps?|size)|(?:word|char|text)_?(?:len|length|steps?)"
        r"|seq|time|steps|frames|bptt|look_?back|horizon|window|slen|tlen|length)"
        r"|(?:src|source|tgt|trg|target|input|enc|dec|max|pred)_?(?:len|length)|(?:n|num)_step|block_size|max_?(?:words|tokens|letters|chars)|(?:max_)?t_?max"
    ),
    Role.FEATURE: (
        r"(?:\w+_)?(?:n|num)?(?:features?|feats?|channels?|hidden|hid|emb|embed|embedding|mels?|freqs?|bins|bands|"
        r"sensors|joints|nodes|vocab|classes|chars|dim|units)(?:_?(?:size|dim|sz))?|(?:input|output)_size|d_model"
    ),
    Role.LAYERS: r"(?:n|num)?_?layers?(?:_dim)?",
}
# The first axis of a data set counts its samples, which may well be days; audio counts its steps in samples.
_SAMPLES = re.compile(r"(?:n|num)_?(?:samples|train)", re.IGNORECASE)
_CALENDAR = re.compile(r"(?:(?:n|num)_?)?(?:seconds|minutes|hours|days|weeks|months)", re.IGNORECASE)
_SEQUENCES = re.compile(
    r"(?:\w+_)?(?:(?:mini)?batch|seqs|sequences|sentences|sents|utterances|samples|examples|episodes|trajectories)",
    re.IGNORECASE,
)
_LETTERS = {"B": Role.BATCH, "T": Role.TIME}


@lru_cache(maxsize=4096)
def role_of_name(name: str) -> Role | None:
    if name in _LETTERS:
        return _LETTERS[name]
    snake = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower().strip("_")
    order = (Role.BATCH, Role.TIME, Role.LAYERS, Role.FEATURE)
    return next((role for role in order if re.fullmatch(_PATTERNS[role], snake)), None)


def names_sequences(node: ast.expr) -> bool:
    """Whether a list, or the one that a comprehension goes through, is called a batch or the like."""
    source = node.generators[0].iter if isinstance(node, ast.ListComp) else node
    return bool(_SEQUENCES.fullmatch(name_of(source)))


def roles_of_names(names: list[str]) -> list[Role | None]:
    """Roles of names that stand together. Beside each other, `b` and `t` are as plain as `B` and `T`."""
    pair = "b" in names and any(name == "t" or role_of_name(name) is Role.TIME for name in names)
    roles = [role_of_name(name.upper() if pair and name in ("b", "t") else name) for name in names]
    if len(names) > 2 and _SAMPLES.fullmatch(names[0]) and (roles[1] is Role.TIME or not names[1]):
        roles[0] = Role.BATCH
    if (
        len(names) > 2
        and _CALENDAR.fullmatch(names[1])
        and Role.TIME not in roles
        and not _CALENDAR.fullmatch(names[0])
    ):
        roles[1] = Role.TIME
    return roles


@dataclass(frozen=True)
class Hint:
    """How one size was written."""

    name: str = ""
    role: Role | None = None
    computed: bool = False  # as in `t // 2`
    axis: Axis | None = None  # it was read off this axis, as in `x.size(0)`


def name_of(node: ast.expr) -> str:
    """The last word of `batch_size`, `self.cfg.batch_size` or `cfg["batch_size"]`."""
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Subscript(slice=ast.Constant(value=str(name))):
            return name
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub(), right=ast.Constant(value=int())):
            return name_of(left)
        case ast.Call(func=ast.Name(id="len"), args=[ast.Name(id=name)]):
            return f"len({name})"
    return ""


def hints_of(nodes: list[ast.expr]) -> list[Hint]:
    names = [name_of(node) for node in nodes]
    return [
        Hint(name, role, isinstance(node, ast.BinOp) and not name)
        for node, name, role in zip(nodes, names, roles_of_names(names), strict=True)
    ]


def size_arguments(call: ast.Call) -> list[ast.expr]:
    """The expressions that give a new tensor's sizes, one for each axis; none if they cannot be told apart."""
    candidates = [*call.args, *(keyword.value for keyword in call.keywords if keyword.arg in ("size", "shape"))]
    sizes = next((node.elts for node in candidates if isinstance(node, ast.Tuple | ast.List)), call.args)
    return [] if any(isinstance(node, ast.Starred) for node in sizes) else list(sizes)


def _integer(node: ast.expr | None) -> int | None:
    match node:
        case ast.Constant(value=int(value)):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(value))):
            return -value
    return None


def size_read(node: ast.AST) -> tuple[ast.expr, int] | None:
    """The tensor and the axis of `x.size(0)`, `x.shape[0]`, `x.size()[0]` or `len(x)`."""
    match node:
        case ast.Call(func=ast.Name(id="len"), args=[tensor]):
            return tensor, 0
        case (
            ast.Call(func=ast.Attribute(value=tensor, attr="size"), args=[index])
            | ast.Subscript(value=ast.Attribute(value=tensor, attr="shape"), slice=index)
            | ast.Subscript(value=ast.Call(func=ast.Attribute(value=tensor, attr="size"), args=[]), slice=index)
        ) if (position := _integer(index)) is not None:
            return tensor, position
    return None


def names_given(node: ast.AST, parent_of: Callable[[ast.AST], ast.AST | None]) -> dict[int, str]:
    """The names that an assignment gives to a tensor's axes. `node` is its `x.shape`, `x.size(...)` or `len(x)`."""
    parent = parent_of(node)
    start: int | None = 0
    if isinstance(parent, ast.Subscript) and parent.value is node:
        if isinstance(parent.slice, ast.Slice):
            start = None if parent.slice.step else _integer(parent.slice.lower or ast.Constant(0))
        node = parent
    target = _assigned_to(node, parent_of)
    if read := size_read(node):
        return {read[1]: name_of(target)} if target else {}
    if not isinstance(target, ast.Tuple | ast.List) or start is None:
        return {}
    names = {}
    for position, element in enumerate(target.elts, start):
        if isinstance(element, ast.Starred):
            break
        names[position] = name_of(element)
    return names


def _assigned_to(node: ast.AST, parent_of: Callable[[ast.AST], ast.AST | None]) -> ast.expr | None:
    match parent_of(node):
        case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
            return target
        case ast.keyword(arg=str(name)):
            return ast.Name(name)
        case ast.Tuple(elts=values) as group:
            targets = _assigned_to(group, parent_of)
            if isinstance(targets, ast.Tuple) and len(targets.elts) == len(values):
                return next(target for target, value in zip(targets.elts, values, strict=True) if value is node)
    return None


def einops_input(call: ast.Call) -> list[list[str]]:
    """The groups left of the arrow in an einops call: `"(b t) d -> ..."` gives `[["b", "t"], ["d"]]`."""
    match call:
        case ast.Call(func=func, args=[_, ast.Constant(value=str(pattern)), *_]):
            left = pattern.partition("->")[0]
            if name_of(func) in ("rearrange", "reduce", "repeat") and "..." not in left:
                return [(group or single).split() for group, single in re.findall(r"\(([^)]*)\)|(\w+)", left)]
    return []
