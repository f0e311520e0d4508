"""Shapes that are written in docstrings and comments, as in `x: (batch, time, feature)`."""

import ast
import re

from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.evidence.names import roles_of_names
from rnnguard.lint.project.sources import Unit
from rnnguard.lint.project.syntax import remembered

Roles = tuple[Role | None, ...]

_LONGEST_LINE = 300
_SIZE = r"[\w#.*+/ -]{1,40}"
_SHAPE = re.compile(rf"[(\[]({_SIZE}(?:,{_SIZE}){{1,5}}),?[)\]]|\b(\w++(?: [x×] [\w*]++){{1,5}})")
_DEPENDS = re.compile(r"\b(?:or|if|when|unless|not|batch_first)\b|[pP]acked|[tT]uple|[lL]ist|[dD]ict")
_SUBJECT = re.compile(r"[\s#*`:>\"'-]*+(?:(?:param|arg|type)\s+(?:[\w.]+\s+(?=\w+:))?)?[*`]*+(\w+)")
_RESULTS = re.compile(r"\W*(?:returns?|outputs?|yields?|examples?)\W*$|\s*:(?:returns?|rtype)\b", re.IGNORECASE)


def _roles(line: str) -> list[Roles]:
    """Of each shape on a line that starts with the batch, or has it second."""
    found = []
    for shape in _SHAPE.finditer(line) if len(line) < _LONGEST_LINE and not _DEPENDS.search(line) else ():
        names = [
            re.sub(r"\W+", "_", each.strip())
            for each in (shape[1] or shape[2].replace("×", "x")).replace(" x ", ",").split(",")
        ]
        roles = roles_of_names(names)
        if roles.count(Role.BATCH) == 1 and roles.index(Role.BATCH) < 2:
            found.append(tuple(roles))
    return found


@remembered
def of_parameters(unit: Unit, function: ast.FunctionDef) -> dict[str, Roles]:
    """From its docstring, and the comments before its first statement."""
    has_docstring = ast.get_docstring(function, clean=False) is not None
    first = function.body[min(has_docstring, len(function.body) - 1)]
    found: dict[str, Roles] = {}
    for line in unit.lines[function.lineno : first.lineno - 1]:
        if _RESULTS.match(line):
            break
        if (subject := _SUBJECT.match(line)) and len(shapes := _roles(line)) == 1:
            found.setdefault(subject[1], shapes[0])
            found.setdefault(subject[1].lower(), shapes[0])
    return found


@remembered
def of_result(unit: Unit, assignment: ast.Assign) -> Roles | None:
    """From the comment at the end of its line. Of `before -> after`, it is the second."""
    line = unit.lines[(assignment.end_lineno or assignment.lineno) - 1]
    if "#" not in line:
        return None
    comment = line.encode(errors="replace")[assignment.end_col_offset :].decode(errors="replace")
    shapes = _roles(comment) if comment.lstrip().startswith("#") else []
    return shapes[-1] if len(shapes) == 1 or (shapes and ">" in comment) else None
