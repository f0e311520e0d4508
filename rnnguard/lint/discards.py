"""Results that are thrown away, in any file that uses torch. This needs no layer, and no way into the code."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from rnnguard.algebra.events import ResultDiscarded
from rnnguard.algebra.patterns.discarding import EFFECTS, Discard, discards_in
from rnnguard.lint.project import tokens
from rnnguard.lint.project.modules import Project
from rnnguard.lint.project.sites import NodeSite
from rnnguard.report.finding import Finding
from rnnguard.rules.registry import verdicts

# No other common class has methods of these names.
_OF_TENSORS = {"masked_fill", "masked_scatter", "index_fill", "index_select", "unsqueeze", "log_softmax", "view_as"}
_OF_TENSORS |= {"expand_as", "clamp_min", "clamp_max", "scatter_add", "repeat_interleave", "addcmul", "addcdiv"}
_SIGNS = _OF_TENSORS | {"contiguous", "permute", "softmax", "backward", "requires_grad", "grad", "dim", "matmul"}
_BARE_CALL = re.compile(rf"(?:\s*+(?:if|el|for)[^:]*+:)?\s*+\w(?:[\w.]|\[[^\]]*+\]|\(\))*?\.(?:{'|'.join(EFFECTS)})\(")
_LONGEST_LINE = 1000


def discarded(project: Project) -> Iterator[Finding]:
    """Where the text alone shows a tensor. The interpreter finds those that only following the code shows."""
    for path, units in project.units.items():
        if any("torch" in unit.code for unit in units) and any(_may_discard(unit.code) for unit in units):
            for unit, tree in project.trees(path):
                for each in discards_in(tree).values():
                    is_foreign = each.is_function and _has_other_f(project, path)
                    if each.call not in project.idle_reshapes and _is_tensor(each) and not is_foreign:
                        found = verdicts(ResultDiscarded(NodeSite(unit, each.call), each))
                        yield from filter(None, (project.reported(verdict.finding()) for verdict in found))


def _has_other_f(project: Project, path: Path) -> bool:
    """torchvision's functions go by that name too, and some of them have worked in place."""
    imports = (each for unit in project.units[path] for each in tokens.imports(tokens.bare(unit.code)))
    return any(each.alias == "F" and not (each.package or each.name).startswith("torch.nn") for each in imports)


def _may_discard(code: str) -> bool:
    """A quick test, so that most files need not be parsed."""
    return any(_BARE_CALL.match(line[:_LONGEST_LINE]) for line in code.split("\n") if "(" in line)


def _is_tensor(discard: Discard) -> bool:
    if discard.is_function or not _SIGNS.isdisjoint(_attributes(discard.statement.value)):
        return True
    subject = ast.unparse(discard.subject)
    return any(ast.unparse(each) == subject for node in ast.walk(discard.scope) for each in _tensors_in(node))


def _attributes(chain: ast.expr) -> Iterator[str]:
    while isinstance(chain, ast.Call | ast.Attribute):
        yield getattr(chain, "attr", "")
        chain = chain.func if isinstance(chain, ast.Call) else chain.value


def _tensors_in(node: ast.AST) -> list[ast.expr]:
    """What this node shows to be a tensor."""
    match node:
        case ast.Attribute(value=owner, attr=name) if name in _SIGNS:
            return [owner]
        case ast.Call(func=ast.Attribute(value=ast.Name("torch" | "F"), attr=name), args=[first, *_]):
            return [first] if name in EFFECTS or name in _SIGNS else []
        case ast.Assign(targets=targets, value=ast.Call(func=ast.Attribute(value=ast.Name("torch" | "F"), attr=name))):
            return targets if name.islower() and name not in ("load", "compile") else []
    return []
