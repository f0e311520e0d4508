"""The user's source around a site, and changes to its text. Each edit stays within one line, and adds none."""

import ast
import functools
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, ParamSpec

from rnnguard.algebra.site import Site
from rnnguard.algebra.values import Unfollowable
from rnnguard.report.finding import Edit, Location

Edits = tuple[Edit, ...]
P = ParamSpec("P")

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda, ast.Module)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Unclear(Exception):
    """No one repair is clearly meant."""


def require(condition: object) -> None:
    if not condition:
        raise Unclear


def repair(function: Callable[P, Edits]) -> Callable[P, Edits | None]:
    """For a function that works out edits, and may give up at any point."""

    @functools.wraps(function)
    def if_clear(*args: P.args, **kwargs: P.kwargs) -> Edits | None:
        try:
            return tuple(dict.fromkeys(function(*args, **kwargs))) or None
        except (Unclear, Unfollowable):
            return None

    return if_clear


def repair_of_model(function: Callable[P, Edits]) -> Callable[P, Edits | None]:
    """For a repair after which the same weights compute something else."""

    @functools.wraps(function)
    def marked(*args: P.args, **kwargs: P.kwargs) -> Edits:
        return tuple(replace(edit, alters_model=True) for edit in function(*args, **kwargs))

    return repair(marked)


class _Tree(NamedTuple):
    """Our own tree of a source, whose nodes know their parents."""

    parents: dict[ast.AST, ast.AST]
    expressions: dict[Hashable, ast.expr]


@functools.lru_cache(maxsize=8)
def _tree(code: str) -> _Tree:
    try:
        with warnings.catch_warnings(action="ignore"):  # such as for the user's invalid escapes
            tree = ast.parse(code)
    except (SyntaxError, ValueError, RecursionError):  # the file has changed since Python read it
        return _Tree({}, {})
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    return _Tree(parents, {_identity(each): each for each in reversed(parents) if isinstance(each, ast.expr)})


def _identity(node: ast.expr) -> tuple[object, ...]:
    return type(node), node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


class Source:
    """The file or cell that holds a site. `node` is the site's own expression."""

    def __init__(self, site: Site) -> None:
        self._site, self._code = site, site.code
        if not isinstance(site.node, ast.expr):
            raise Unclear
        self._parents, expressions = _tree(self._code)
        if (node := expressions.get(_identity(site.node))) is None:
            raise Unclear
        self.node: ast.expr = node

    @property
    def call(self) -> ast.Call:
        """The site's call, if each of its arguments is written out."""
        return plain_call(self.node)

    def argument(self, position: int, keyword: str) -> ast.expr:
        if (given := argument(self.call, position, keyword)) is None:
            raise Unclear
        return given

    def text(self, node: ast.expr) -> str:
        place = self._within_a_line(node)
        return place.source[place.column - 1 : place.end_column - 1]

    def calls_method(self, name: str) -> bool:
        """Anywhere in this source."""
        return any(isinstance(each, ast.Attribute) and each.attr == name for each in self._parents)

    def is_followed_by(self, method: str) -> bool:
        parent = self._parents[self.node]
        return isinstance(parent, ast.Attribute) and parent.attr == method

    def assigned(self, node: ast.expr) -> ast.expr:
        """For a variable, the expression last assigned to it. Any other expression stands for itself."""
        if not isinstance(node, ast.Name):
            return node
        match next((each for each in self._statements_before(node) if _stores(each, node.id)), None):
            case ast.Assign(targets=[ast.Name()], value=value):
                return self.assigned(value)
        raise Unclear

    def calls(self) -> list[ast.Call]:
        """All in this source."""
        return [each for each in self._parents if isinstance(each, ast.Call)]

    def parent(self, node: ast.AST) -> ast.AST:
        return self._parents[node]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """Innermost first."""
        while node in self._parents:
            yield (node := self._parents[node])

    def assignments(self, read: ast.Name) -> list[tuple[ast.Assign, bool]]:
        """Those that may have given a variable its value, latest first, and whether each is under no condition."""
        found: list[tuple[ast.Assign, bool]] = []
        start = self._statement_of(read)
        for statement in self._statements_before(start):
            if statement in self.ancestors(read):  # a loop around it
                if isinstance(statement, ast.For) and _stores(statement.target, read.id):
                    break
            elif isinstance(statement, ast.Assign) and _stores(statement, read.id):
                return [*found, (statement, True)]
            else:
                found += [(each, False) for each in _assignments_in(statement) if _stores(each, read.id)]
        return found

    def reads(self, assignment: ast.Assign, name: str) -> list[ast.expr] | None:
        """Where the value that it gives a variable is read; `None` if one of those places may get another value."""
        scope = next(each for each in self.ancestors(assignment) if isinstance(each, _SCOPES))
        names = (each for each in ast.walk(scope) if isinstance(each, ast.Name) and each.id == name)
        reads: list[ast.expr] = []
        for read in (each for each in names if isinstance(each.ctx, ast.Load)):
            origins = [each for each, _ in self.assignments(read)]
            if not origins or (assignment in origins and len(origins) > 1):
                return None
            reads += [read] if assignment in origins else []
        return reads

    def is_same_at(self, name: str, earlier: ast.expr, later: ast.expr) -> bool:
        """Whether a variable that is read at `later` already has that value at `earlier`."""
        start = self._statement_of(earlier)
        if start is self._statement_of(later):
            return True
        for statement in self._statements_before(later):
            if _stores(statement, name) or statement is start:
                return not _stores(statement, name)
        return False

    def _statement_of(self, node: ast.AST) -> ast.AST:
        while not isinstance(node, ast.stmt):
            node = self._parents[node]
        return node

    def _statements_before(self, node: ast.AST) -> Iterator[ast.stmt]:
        """What may run before it in its function, latest first. A loop around it counts as one statement."""
        while not isinstance(node, _SCOPES + _COMPREHENSIONS):
            parent = self._parents[node]
            for _, block in ast.iter_fields(parent):
                if isinstance(node, ast.stmt) and isinstance(block, list) and node in block:
                    yield from reversed(block[: block.index(node)])
            if isinstance(parent, ast.For | ast.AsyncFor | ast.While):
                yield parent
            node = parent

    def replace(self, node: ast.expr, text: str) -> Edits:
        return (Edit(self._within_a_line(node), text),)

    def append(self, node: ast.expr, suffix: str) -> Edits:
        """Add a method call such as `.float()` to an expression."""
        place = self._site.locate_part(node)
        if isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.Subscript):
            return (Edit(_end_of(place), suffix),)
        return Edit(_start_of(place), "("), Edit(_end_of(place), f"){suffix}")

    def rename_method(self, method: ast.Attribute, text: str) -> Edits:
        """Put `text` in place of the `view` in `x.view`."""
        end = _end_of(self._site.locate_part(method))
        return (Edit(replace(end, column=end.column - len(method.attr)), text),)

    def replace_method_call(self, call: ast.Call, method: ast.Attribute, text: str) -> Edits:
        """Put `text` in place of the `view(2, 3)` in `x.view(2, 3)`."""
        start, end = self.rename_method(method, "")[0].location, _end_of(self._site.locate_part(call))
        require(start.line == end.line)
        return (Edit(replace(start, end_column=end.end_column), text),)

    def reorder(self, nodes: Sequence[ast.expr], order: Sequence[int]) -> Edits:
        moves = [(node, nodes[at]) for node, at in zip(nodes, order, strict=True) if node is not nodes[at]]
        return tuple(edit for node, other in moves for edit in self.replace(node, self.text(other)))

    def with_keyword(self, keyword: str, position: int, value: object) -> Edits:
        """Have the site's call pass a constant, unless it already passes a variable."""
        if (given := argument(self.call, position, keyword)) is not None:
            require(isinstance(given, ast.Constant))
            return self.replace(given, repr(value))
        arguments: list[ast.expr | ast.keyword] = [*self.call.args, *self.call.keywords]
        require(arguments)
        whole = self._site.locate_part(self.call)
        last = self._site.locate_part(max(arguments, key=lambda each: (each.lineno, each.col_offset)))
        lines = whole.source.split("\n")[last.end_line - whole.line :]
        lines[-1] = lines[-1][: whole.end_column - 2]
        lines[0] = lines[0][last.end_column - 1 :]
        require(not any(")" in line.partition("#")[0] for line in lines))  # or it stands in brackets of its own
        return (Edit(_end_of(last), f", {keyword}={value!r}"),)

    def _within_a_line(self, node: ast.expr) -> Location:
        place = self._site.locate_part(node)
        require(place.line == place.end_line)
        return place


def plain_call(node: ast.expr) -> ast.Call:
    if not isinstance(node, ast.Call):
        raise Unclear
    require(not any(isinstance(each, ast.Starred) for each in node.args) and all(each.arg for each in node.keywords))
    return node


def argument(call: ast.Call, position: int, keyword: str) -> ast.expr | None:
    given = [*call.args[position : position + 1], *(each.value for each in call.keywords if each.arg == keyword)]
    return given[0] if given else None


def integer(node: ast.expr | None) -> int | None:
    match node:
        case ast.Constant(value=int(value)) if not isinstance(value, bool):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(value))):
            return -value
    return None


def _assignments_in(statement: ast.AST) -> Iterator[ast.Assign]:
    """Those after which the code behind the statement can run."""
    if isinstance(statement, ast.Assign):
        yield statement
    for _, block in () if isinstance(statement, _SCOPES) else ast.iter_fields(statement):
        if isinstance(block, list) and block and not isinstance(block[-1], ast.Return | ast.Raise):
            yield from (each for inner in block if isinstance(inner, ast.AST) for each in _assignments_in(inner))


def _stores(statement: ast.AST, name: str) -> bool:
    names = (each for each in ast.walk(statement) if isinstance(each, ast.Name))
    return any(each.id == name and not isinstance(each.ctx, ast.Load) for each in names)


def _start_of(place: Location) -> Location:
    return replace(place, end_line=place.line, end_column=place.column, source=place.source.split("\n")[0])


def _end_of(place: Location) -> Location:
    return replace(place, line=place.end_line, column=place.end_column, source=place.source.split("\n")[-1])
