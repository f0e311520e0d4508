"""What the text around a layer's calls says about the layout that each of them counts on."""

import ast
from collections.abc import Iterator
from functools import cached_property

from rnnguard.algebra.evidence.names import name_of
from rnnguard.rules.edits import Source, argument, integer, require

EXCHANGES = frozenset({"transpose", "permute", "swapaxes", "swapdims", "movedim", "moveaxis", "t", "T", "rearrange"})
_MOVES = EXCHANGES | {"view", "reshape", "unflatten", "unsqueeze", "expand", "repeat", "stack", "pad_sequence"}
_PACKING = ("pack_padded_sequence", "pack_sequence", "PackedSequence")
_POOLING = ("mean", "sum", "max", "amax")

Move = tuple[str, ...]  # an operation's name, and those of its arguments that are constants


class WrittenCall:
    """One call of a layer, and what its own function does to the input and to the output."""

    def __init__(self, source: Source, node: ast.Call) -> None:
        self.source, self.node = source, node
        self.input = argument(node, 0, "input")

    @property
    def name(self) -> str:
        """The `gru` of `self.gru(x)`, `self.gru.forward(x)` and `self.gru[0](x)`."""
        return name_of(_called(self.node))

    def agrees_with(self, other: "WrittenCall") -> bool:
        """Whether a change of the layer's layout that suits `other` suits this call, for all that the text shows."""
        if self.input is not None and _is_packed(self.source, self.input):
            return True
        ours, theirs = ({each.time_at(output) for output in each.outputs or ()} - {None} for each in (self, other))
        return self._moves.keys() == other._moves.keys() and (ours == theirs or not ours or not theirs)

    def exchanges_more_than(self, other: "WrittenCall") -> bool:
        return not self.agrees_with(other) and any(map(_moves_first_axis, self._moves.keys() - other._moves.keys()))

    @property
    def has_one_layout(self) -> bool:
        """No condition decides which axis of its input comes first."""
        return all(is_certain for move, is_certain in self._moves.items() if _moves_first_axis(move))

    @cached_property
    def _moves(self) -> dict[Move, bool]:
        """Those on the way to the input, and whether each is made under no condition."""
        moves: dict[Move, bool] = {}
        pending: list[tuple[ast.AST, bool]] = [(self.input, True)] if self.input else []
        seen = set()
        while pending:
            if (entry := pending.pop()) in seen:
                continue
            seen.add(entry)
            node, is_certain = entry
            if move := _move(node):
                moves[move] = is_certain and moves.get(move, True)
            if isinstance(node, ast.Name):
                last = self.source.assignments(node)
                pending += [(each.value, is_certain and is_sure) for each, is_sure in last]
            pending += [(each, is_certain and not isinstance(node, ast.IfExp)) for each in ast.iter_child_nodes(node)]
        return moves

    @cached_property
    def outputs(self) -> list[ast.expr] | None:
        """The expressions that stand for the output, the first of its two results; `None` if some are out of sight."""
        match parent := self.source.parent(self.node):
            case ast.Subscript(slice=index) if integer(index) in (0, 1, -1):
                return self._reads_of(parent) if integer(index) == 0 else []
            case ast.Assign(targets=[ast.Tuple(elts=[ast.Name(id=name), _])]):
                return self.source.reads(parent, name)
            case ast.Expr():
                return []
        return None

    def _reads_of(self, output: ast.expr) -> list[ast.expr] | None:
        match parent := self.source.parent(output):
            case ast.Assign(targets=[ast.Name(id=name)]):
                return self.source.reads(parent, name)
        return [output]

    def time_at(self, output: ast.expr) -> int | None:
        """Of the first two axes, the one whose last entry is taken, or that is pooled."""
        parent = self.source.parent(output)
        match parent:
            case ast.Subscript(value=value, slice=index) if value is output:
                entries = list(map(ast.unparse, index.elts if isinstance(index, ast.Tuple) else [index]))
                return 0 if entries[:1] == ["-1"] else 1 if entries[:2] == [":", "-1"] else None
            case ast.Attribute(attr=name) if name in _POOLING:
                call = self.source.parent(parent)
                axis = integer(argument(call, 0, "dim")) if isinstance(call, ast.Call) else None
            case ast.Call(func=function) if name_of(function) in _POOLING:
                axis = integer(argument(parent, 1, "dim"))
            case _:
                return None
        return axis if axis in (0, 1) else None


class WrittenLayer:
    """The site of `built` makes it, and perhaps others like it. `call` is one of its calls."""

    def __init__(self, built: Source, call: WrittenCall) -> None:
        self._built, self.call = built, call
        bindings = list(_bindings(built, built.node))
        self._bindings = {assignment for assignment, _ in bindings}
        self._names = {call.name, *(name for _, name in bindings)} - {""}

    def other_calls(self, source: Source) -> Iterator[WrittenCall]:
        """Those in `source` that may be of such a layer."""
        for node in source.calls():
            other = WrittenCall(source, node)
            is_named = other.name in self._names and other.input is not None
            if is_named and node not in (self.call.node, self._built.node) and not self._is_another(other):
                yield other

    def _is_another(self, call: WrittenCall) -> bool:
        """A class or a function that binds the name to something else has a layer of its own."""
        bound: list[ast.Assign] = []
        match called := _called(call.node):
            case ast.Name():
                bound = [each for each, _ in call.source.assignments(called)]
            case ast.Attribute(value=ast.Name(id="self"), attr=name):
                owner = next((each for each in call.source.ancestors(called) if isinstance(each, ast.ClassDef)), None)
                if owner and owner not in self.call.source.ancestors(self.call.node):
                    bound = [each for each in ast.walk(owner) if isinstance(each, ast.Assign) and name in _names(each)]
        is_made = any(isinstance(node, ast.Call) for each in bound for node in ast.walk(each.value))
        return is_made and self._bindings.isdisjoint(bound)


def _bindings(source: Source, made: ast.expr, is_direct: bool = True) -> Iterator[tuple[ast.Assign, str]]:
    """The assignments that give a new layer a name, also through a function that returns it."""
    around = list(source.ancestors(made))
    match statement := next(each for each in around if isinstance(each, ast.stmt)):
        case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
            pairs = zip(targets, values, strict=False)
            yield from ((statement, name_of(target)) for target, value in pairs if value in (made, *around))
        case ast.Assign():
            require(not any(isinstance(each, ast.Lambda) for each in around))
            yield statement, _names(statement)[0]
        case ast.Return():
            require(is_direct)
            maker = next(each.name for each in around if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef))
            for call in (each for each in source.calls() if name_of(each.func) == maker):
                yield from _bindings(source, call, is_direct=False)


def _names(assignment: ast.Assign) -> list[str]:
    return [name_of(each) for target in assignment.targets for each in getattr(target, "elts", None) or [target]]


def _called(call: ast.Call) -> ast.expr:
    node = call.func
    while (isinstance(node, ast.Subscript) and not name_of(node)) or (
        isinstance(node, ast.Attribute) and node.attr == "forward"
    ):
        node = node.value
    return node


def _is_packed(source: Source, node: ast.expr) -> bool:
    if isinstance(node, ast.Name):
        return any(is_sure and _is_packed(source, each.value) for each, is_sure in source.assignments(node)[:1])
    return isinstance(node, ast.Call) and name_of(node.func) in _PACKING


def _moves_first_axis(move: Move) -> bool:
    name, *numbers = move
    if name == "permute":
        return numbers[:1] != ["0"]
    return name in EXCHANGES and (len(numbers) != 2 or "0" in numbers)


def _move(node: ast.AST) -> Move | None:
    match node:
        case ast.Call(func=function) if name_of(function) in _MOVES:
            given = [*node.args, *(each.value for each in node.keywords)]
            constants = [each for each in given if isinstance(each, ast.Constant) or integer(each) is not None]
            return name_of(function), *map(ast.unparse, constants)
        case ast.Attribute(attr="T"):
            return ("T",)
        case ast.Subscript(slice=index):
            entries = list(map(ast.unparse, index.elts if isinstance(index, ast.Tuple) else [index]))
            return ("unsqueeze", str(entries.index("None"))) if "None" in entries else None
    return None
