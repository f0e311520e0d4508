"""Attention: torch's modules and its function."""

from collections.abc import Sequence
from typing import Any

from rnnguard.algebra.attention import (
    AttentionCall,
    DotProductAttention,
    Product,
    Scores,
    Unmasked,
    Weighed,
    Weighing,
    Weights,
)
from rnnguard.algebra.axes import Dim, fresh, size_of, sole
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


def multiplied(context: Context, result: Value, operands: Sequence[Value], summed: Sequence[tuple[int, ...]]) -> Value:
    """For any product of matrices. `summed` has the positions, from the end, that each operand loses."""
    result = _with_heads_checked(context, result, operands)
    if len(operands) != 2:
        return result
    for operand, positions in zip(operands, summed, strict=True):
        if weights := operand.all(Weights):
            result, scores = context.check(Weighing(context.site, operand, positions), result), weights[-1].scores
            steps = None if scores.may_be_masked else scores.scrambled
            return result.marked(Weighed(context.site), *([Unmasked(weights[-1].site, steps)] if steps else []))
    if min(each.rank for each in (*operands, result)) < 3:
        return result
    asking, seen = (dim[0].piece and dim[0].piece.mimics for dim in result.dims[-2:])
    is_own = asking and seen and asking.track is seen.track and asking.window == seen.window and result.has(Reported)
    return result.marked(Scores(context.site, result.dims, operands[1], asking if is_own else None))


def _with_heads_checked(context: Context, result: Value, operands: Sequence[Value]) -> Value:
    is_cut = any(axis.piece and axis.piece.mimics for each in operands for dim in each.dims[-2:] for axis in dim)
    return context.check(Product(context.site, tuple(operands)), result) if is_cut else result


@operation(FUNCTION)
def dot_product(context: Context, query: Value, key: Value, value: Value, *_: Any, **__: Any) -> Value:
    lead = broadcast([query.dims[:-2], key.dims[:-2]]) if key.rank > query.rank else query.dims[:-2]
    result = derive((*lead, dim_at(query, -2), dim_at(value, -1)), query, key, value, change=Change.SELECT)
    result = _with_heads_checked(context, result, (query, key, value))
    layer = Layer(context.site, FUNCTION, None, None, batch_first=True)
    this = Pass(context.site, layer, Value(None), query.dims[-2], lead[0] if lead else (), Start.BLANK, History())
    return context.check(DotProductAttention(context.site, derive(query.dims, result)), result).marked(
        this, Weighed(context.site)
    )


@operation("multi_head_attention_forward")
def multi_head(context: Context, query: Value, key: Any, value: Any, *_: Any, **__: Any) -> Any:
    dims = (*query.dims[:-1], fresh(size_of(dim_at(query, -1)), Role.FEATURE))
    return derive(dims, query, key, value, change=Change.SELECT), None
