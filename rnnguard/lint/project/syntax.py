"""Questions about a syntax tree that the linter asks too often for the `ast` module's own answers."""

import ast
from functools import lru_cache

unparse = lru_cache(maxsize=4096)(ast.unparse)
dump = lru_cache(maxsize=4096)(ast.dump)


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
