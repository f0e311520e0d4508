"""Questions about a syntax tree that the linter asks too often for the `ast` module's own answers."""

import ast
from collections.abc import Callable
from functools import cache
from typing import TypeVar

Answer = TypeVar("Answer")

_FORGETTERS: list[Callable[[], None]] = []


def remembered(question: Callable[..., Answer]) -> Callable[..., Answer]:
    """For a function of nodes. Its answers keep their trees alive, so they last for one lint only."""
    cached = cache(question)
    _FORGETTERS.append(cached.cache_clear)
    return cached


def forget_answers() -> None:
    for forget in _FORGETTERS:
        forget()


unparse, dump = remembered(ast.unparse), remembered(ast.dump)


def walk(top: ast.AST) -> list[ast.AST]:
    """As `ast.walk`, without the nodes that say whether a name is read or written."""
    nodes = [top]
    for node in nodes:
        for name in node._fields:
            value = getattr(node, name, None)
            if type(value) is list:
                nodes += [each for each in value if isinstance(each, ast.AST)]
            elif isinstance(value, ast.AST) and name != "ctx":
                nodes.append(value)
    return nodes
