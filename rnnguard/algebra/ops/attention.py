"""Attention: torch's modules and its function."""

import ast
from typing import Any

from rnnguard.algebra.attention import AttentionCall, DotProductAttention, PositionsAdded, Product
from rnnguard.algebra.axes import Dim, factors, fresh, size_of, sole
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.history import History, Use
from rnnguard.algebra.mark_base import Change, Marks
from rnnguard.algebra.marks import Pass, Reported, Sampled, Start, Tokens
from rnnguard.algebra.ops.aligning import broadcast
from rnnguard.algebra.ops.registry import Context, dim_at, operation
from rnnguard.algebra.specs.attention import FUNCTION
from rnnguard.algebra.specs.layers import Layer
from rnnguard.algebra.values import Value, derive


def attend(context: Context, call: AttentionCall) -> Value:
    """Judge a module's call, and give its output. Each step has looked at the others, so none is its own any more."""
    faulty, name = context.judge(call), call.spec.query
    if name in call.sequences() and not faulty and not call.rejected:
        call.history.note_use(Use(context.site, *call.time_and_batch(name)))
    query = call.tensor(name) or Value(None)
    dims, taken = query.layout, (fresh(None), fresh(None))
    if name in call.sequences() and _is_plain(*call.time_and_batch(name)):
        taken = time, batch = call.time_and_batch(name)
        time, batch = (time[0]._replace(used_as=Role.TIME),), (batch[0]._replace(used_as=Role.BATCH),)
        dims = (*((batch, time) if call.layer.batch_first else (time, batch)), query.dims[2])
    origins: Marks = {key: mark for key, mark in query.marks.items() if isinstance(mark, Sampled | Tokens)}
    this = Pass(context.site, call.layer, Value(query.layout, origins), *taken, Start.BLANK, History())
    result = derive(dims, call.values(), change=Change.SELECT).marked(this)
    return result.marked(Reported(context.site)) if faulty else result


def _is_plain(time: Dim, batch: Dim) -> bool:
    """Attention is also used on sets, and across the agents or samples that another layer kept apart."""
    steps, rows = sole(time), sole(batch)
    return bool(steps and rows and steps.used_as in (None, Role.TIME) and rows.used_as in (None, Role.BATCH))


def multiplied(context: Context, result: Value, *operands: Value) -> Value:
    is_cut = any(axis.piece and axis.piece.mimics for each in operands for dim in each.dims[-2:] for axis in dim)
    return context.check(Product(context.site, operands), result) if is_cut else result


@operation(FUNCTION)
def dot_product(context: Context, query: Value, key: Value, value: Value, *_: Any, **__: Any) -> Value:
    lead = broadcast([query.dims[:-2], key.dims[:-2]]) if key.rank > query.rank else query.dims[:-2]
    result = derive((*lead, dim_at(query, -2), dim_at(value, -1)), query, key, value, change=Change.SELECT)
    result = multiplied(context, result, query, key, value)
    layer = Layer(context.site, FUNCTION, None, None, batch_first=True)
    this = Pass(context.site, layer, Value(None), query.dims[-2], lead[0] if lead else (), Start.BLANK, History())
    return context.check(DotProductAttention(context.site, derive(query.dims, result)), result).marked(this)


@operation("multi_head_attention_forward")
def multi_head(context: Context, query: Value, key: Any, value: Any, *_: Any, **__: Any) -> Any:
    dims = (*query.dims[:-1], fresh(size_of(dim_at(query, -1)), Role.FEATURE))
    return derive(dims, query, key, value, change=Change.SELECT), None


def positions_added(context: Context, data: Value, table: Value) -> list[PositionsAdded]:
    """For the sum of the two: `x + table[:n]`, with the table along one of the first two axes."""
    if data.rank != 3 or table.rank not in (2, 3) or table.has(Pass) or len(factors(data.dims[:2])) != 2:
        return []
    for at in range(3 - table.rank, 2):
        rows, axis, across = sole(table.dims[at - 3]), sole(data.dims[at]), sole(data.dims[1 - at])
        is_cut = rows and rows.window and not rows.track.claim and _has_no_start(rows.window.site.node)
        if is_cut and axis and across and not axis.window and len(factors(table.dims[:-1])) == 1:
            return [PositionsAdded(context.site, axis, across, data.dims)]
    return []


def _has_no_start(node: ast.AST | None) -> bool:
    """And so is not the first of many minibatches."""
    index = node.slice if isinstance(node, ast.Subscript) else None
    parts = [each for each in (index.elts if isinstance(index, ast.Tuple) else [index]) if isinstance(each, ast.Slice)]
    return bool(parts) and not any(part.lower for part in parts)
