"""The global names that one statement of the top level binds and reads. One that does not parse has none."""

import ast
import symtable
import warnings
from collections.abc import Callable, Iterator

_UNPARSED = (SyntaxError, ValueError, RecursionError, MemoryError)


def bound(statement: str, is_wanted: Callable[[str, set[str]], bool]) -> set[str]:
    """What its definitions and assignments bind, if their code `is_wanted`, given the names taken before."""
    names: set[str] = set()
    lines = statement.split("\n")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(statement)
        for node, targets in _bindings(tree):
            if is_wanted("\n".join(lines[node.lineno - 1 : node.end_lineno]), names):
                names.update(targets)
    except _UNPARSED:
        pass
    return names


def _bindings(node: ast.AST) -> Iterator[tuple[ast.stmt, list[str]]]:
    if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
        yield node, [node.name]
    elif isinstance(node, ast.Assign | ast.AnnAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        yield node, [name for target in targets for name in _changed_by(target)]
    elif not isinstance(node, ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from _bindings(child)


def _changed_by(target: ast.expr) -> list[str]:
    if isinstance(target, ast.Tuple | ast.List):
        return [name for each in target.elts for name in _changed_by(each)]
    if isinstance(target, ast.Attribute | ast.Subscript | ast.Starred):
        return _changed_by(target.value)
    return [target.id] if isinstance(target, ast.Name) else []


def read(statement: str) -> set[str]:
    """Without the parameters, local variables, attributes and keywords that only look the same."""
    try:
        with warnings.catch_warnings(action="ignore"):
            scopes = [symtable.symtable(statement, "", "exec")]
    except _UNPARSED:
        return set()
    for scope in scopes:
        scopes += scope.get_children()
    symbols = (each for scope in scopes for each in scope.get_symbols())
    return {each.get_name() for each in symbols if each.is_referenced() and each.is_global()}
