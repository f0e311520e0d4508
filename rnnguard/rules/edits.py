"""Repairs, as changes to the user's text."""

import ast
from dataclasses import replace

from rnnguard.algebra.evidence.names import name_of
from rnnguard.algebra.site import Site
from rnnguard.report.finding import Edit


def with_keyword(call: Site, function: str, keyword: str, position: int, value: object) -> tuple[Edit, ...] | None:
    """Have a call of `function` pass a constant. None if it is not that call, or may already pass a variable."""
    node = call.node
    if not isinstance(node, ast.Call) or name_of(node.func) != function or not (node.args or node.keywords):
        return None
    if any(isinstance(each, ast.Starred) for each in node.args) or any(not each.arg for each in node.keywords):
        return None
    given = [*node.args[position : position + 1], *(each.value for each in node.keywords if each.arg == keyword)]
    if given:
        return (Edit(call.locate_part(given[0]), repr(value)),) if isinstance(given[0], ast.Constant) else None
    whole = call.locate()
    arguments: list[ast.expr | ast.keyword] = [*node.args, *node.keywords]
    last = call.locate_part(max(arguments, key=lambda each: (each.lineno, each.col_offset)))
    lines = whole.source.split("\n")[last.end_line - whole.line :]
    lines[-1] = lines[-1][: whole.end_column - 2]
    if ")" in "".join(lines)[last.end_column - 1 :]:
        return None  # the last argument stands in brackets of its own
    return (Edit(replace(last, line=last.end_line, column=last.end_column, source=""), f", {keyword}={value!r}"),)
