"""Calls whose result the program throws away."""

import ast
from typing import Any

from rnnguard.algebra.events import ResultDiscarded
from rnnguard.algebra.ops.discarding import discard
from rnnguard.algebra.patterns.discarding import discards_in
from rnnguard.runtime import judging
from rnnguard.runtime.nested import tensors_in
from rnnguard.runtime.session import session
from rnnguard.runtime.state.sites import SourceSite
from rnnguard.runtime.state.table import is_ordinary


def examine(site: SourceSite, args: tuple[Any, ...], result: Any) -> None:
    node = getattr(site.node, "parent", None)
    if site.node is None or not isinstance(node, ast.Expr | ast.Attribute):
        return
    while parent := getattr(node, "parent", None):
        node = parent
    found = discards_in(node).get(site.node) if isinstance(node, ast.Module) else None
    subject = next(tensors_in(args), None)
    if found and is_ordinary(subject) and is_ordinary(result):
        before = session.table.value_of(subject)
        event = ResultDiscarded(site, found, before, session.table.value_of(result))
        if marks := discard(judging.context(found.name, site), event):
            session.table.label(subject, before.marked(*marks))
