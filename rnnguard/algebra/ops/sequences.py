"""Padding, packing and the recurrent layers themselves."""

import ast
from dataclasses import replace
from typing import Any

from rnnguard.algebra.axes import Axis, Dim, Track, assert_role, factors, fresh, order_of, peers_of, size_of
from rnnguard.algebra.events import LayerCall, LoopStep, PackCall
from rnnguard.algebra.evidence.claims import Claim, Kind, Role
from rnnguard.algebra.evidence.names import name_of, names_sequences, role_of_name
from rnnguard.algebra.evidence.usage import are_samples, learn_from_call, learn_from_state
from rnnguard.algebra.history import Use
from rnnguard.algebra.mark_base import Change, Mark, Marks
from rnnguard.algebra.marks import (
    Attached,
    BothWays,
    Flipped,
    OneWay,
    PackedAs,
    Pass,
    Pick,
    Reported,
    Sampled,
    Stale,
    Start,
    Tokens,
    UnpackedOtherWay,
)
from rnnguard.algebra.ops.aligning import best
from rnnguard.algebra.ops.joining import joined
from rnnguard.algebra.ops.registry import Context, dim_at, only_tensors, operation
from rnnguard.algebra.origins import ResultOf
from rnnguard.algebra.padding import MetPadding
from rnnguard.algebra.patterns import restarts
from rnnguard.algebra.site import Site
from rnnguard.algebra.sizes import Size, differ, equal, multiply, subtract
from rnnguard.algebra.values import Packed, Value, derive


def _used_as(dim: Dim, role: Role) -> Dim:
    return tuple(axis if axis.used_as is role else axis._replace(used_as=role) for axis in dim)


def padded(context: Context, parts: list[Value], count: Size, batch_first: bool, kind: Kind = Kind.PADDING) -> Value:
    """`count` sequences like `parts`, padded to one length."""
    time, batch = fresh(None), fresh(count)
    if kind is Kind.PADDING and _may_be_frames(context.site, parts):
        kind = Kind.PADDED_FRAMES
    kinds = [kind, Kind.PADDED_SEQUENCES] if kind is Kind.PADDING and _are_sequences(context.site, parts) else [kind]
    peers = peers_of((time, batch))
    for (axis,), role, what in ((batch, Role.BATCH, "sequences"), (time, Role.TIME, "steps")):
        for each in kinds:
            assert_role(axis, Claim(role, each, context.site, peers, what))
    time[0].track.padded_from = parts[-1].dims[0][0] if parts and parts[-1].rank else None
    rest = [best(dims) for dims in zip(*(part.dims[1:] for part in parts), strict=False)]
    return joined([batch, time, *rest] if batch_first else [time, batch, *rest], parts)


def _are_sequences(site: Site, parts: list[Value]) -> bool:
    """Padding alone does not show it: the objects of each frame are padded in the same way."""
    if isinstance(site.node, ast.Call) and site.node.args and names_sequences(site.node.args[0]):
        return True
    return any(
        part.rank == 1
        or part.has(Tokens)
        or any(a.role is Role.TIME or a.is_shown_as(Role.TIME) for a in dim_at(part, 0))
        for part in parts[-1:]
    )


def _may_be_frames(site: Site, parts: list[Value]) -> bool:
    """What is padded may be the objects in each frame of one sequence."""
    name = name_of(site.node.args[0]) if isinstance(site.node, ast.Call) and site.node.args else ""
    picks = (pick for part in parts[:1] for pick in part.all(Pick))
    return role_of_name(name) is Role.TIME or any(pick.axis.role is Role.TIME for pick in picks)


@operation("pad_sequence")
def pad_sequence(context: Context, sequences: tuple | list, batch_first: bool = False, *_: Any, **__: Any) -> Value:
    return padded(context, only_tensors(sequences), len(sequences), batch_first)


def pack(context: Context, call: PackCall) -> Value:
    """The `data` of the packed sequence: all the first steps, then all the second steps, and so on."""
    faulty = context.judge(call)
    dims = call.input.dims
    time, batch = call.time_and_batch
    if not faulty:
        is_counted = equal(call.count, size_of(batch)) and differ(call.count, size_of(time))
        call.history.note_use(Use(context.site, time, batch, is_counted))
    if (order := order_of(batch)) and order.sort:
        order.sort.is_for_packing = True
    rows = Axis(Track(), None, ragged=_used_as(time, Role.TIME) + _used_as(batch, Role.BATCH))
    data = call.input.view(((rows,), *dims[2:]), Change.PACK).marked(PackedAs(context.site, call.batch_first))
    return data.marked(Reported(context.site)) if faulty else data


@operation("_pad_packed_sequence")
def unpack(context: Context, data: Value, batch_sizes: Any, batch_first: bool = False, *_: Any) -> tuple[Value, Value]:
    ragged = dim_at(data, 0)[0].ragged
    steps = tuple(axis for axis in ragged if axis.used_as is Role.TIME)
    time = (steps[0].resized(None, steps[0].window),) if len(steps) == 1 else fresh(None, Role.TIME)
    batch = tuple(axis for axis in ragged if axis.used_as is Role.BATCH) or fresh(None, Role.BATCH)
    result = data.view((batch, time, *data.dims[1:]) if batch_first else (time, batch, *data.dims[1:]))
    packed = data.all(PackedAs)[-1:]
    unpacked = [UnpackedOtherWay(context.site, each, result.dims) for each in packed if each.batch_first != batch_first]
    return result.marked(*unpacked), Value([batch])


def recur(context: Context, call: LayerCall) -> tuple[Value | None, list[Value]]:
    """Judge a layer call, and give its output (none for a Cell; the `data` if packed) and its final states."""
    layer = call.layer
    learn_from_call(call)
    restarts.note_restart(call)
    call.history.was_trained |= call.is_training
    faulty = context.judge(call)
    source = call.input.data if isinstance(call.input, Packed) else call.input
    source = source if isinstance(source, Value) else Value(None)
    state = derive(None, call.state)
    # A decoder learns to live with a state that has been through padding.
    state.marks = {key: mark for key, mark in state.marks.items() if not isinstance(mark, MetPadding)}
    time, batch = call.time_and_batch
    earlier = [each for each in state.all(Pass) if each.layer.identity == layer.identity]
    origins: Marks = {
        key: mark for key, mark in source.marks.items() if isinstance(mark, Pick | Sampled | Flipped | Tokens)
    }
    this = Pass(
        context.site, layer, Value(source.layout, origins, source.origin), time, batch, call.start, call.history
    )
    if earlier and not (factors([time]) and factors([batch])) and (walk := _walk(earlier[-1], this)):
        step = LoopStep(context.site, walk, derive(source.layout, source, state), tuple(factors([time])))
        faulty = context.judge(step) or faulty
        this = this if step.steps else walk
    _remember(call, faulty)
    restarts.note_step(call, this)
    learn_from_state(call, this)
    marks: list[Mark] = [this, Attached(context.site, layer)]
    marks += [Stale(context.site, layer, each.freed_at) for each in state.all(Attached) if each.freed_at]
    if faulty:
        marks.append(Reported(context.site))
    base = derive(None, source, state, change=Change.LAYER).marked(*marks)
    if call.is_batched is None:
        return None if layer.is_cell else base.view(None), [base.view(None) for _ in layer.state_widths]

    time, batch = _used_as(time, Role.TIME), _used_as(batch, Role.BATCH)
    lead = [] if layer.is_cell else [fresh(layer.state_rows, Role.LAYERS)]
    lead += [batch] if batch else []
    states = [base.view([*lead, fresh(width, Role.FEATURE)], Change.SELECT) for width in layer.state_widths]
    states = [each.made_by(ResultOf.FINAL_STATE) for each in states]
    if layer.is_cell:
        return None, states
    steps: list[Dim]
    if isinstance(call.input, Packed):
        steps = [(Axis(Track(), size_of(source.layout[0]) if source.layout else None, ragged=time + batch),)]
    elif not batch:
        steps = [time]
    elif layer.batch_first is None:
        steps = [fresh(size) for size in source.shape[:2]]
    else:
        steps = [batch, time] if layer.batch_first else [time, batch]
    output = base.view([*steps, fresh(multiply(layer.state_widths[0], layer.directions), Role.FEATURE)])
    if layer.bidirectional is None:
        return output, states
    return output.marked((BothWays if layer.bidirectional else OneWay)(context.site, this)), states


def _remember(call: LayerCall, is_faulty: bool) -> None:
    history = call.history
    if call.padded and call.is_batched and not (call.layer.is_cell or is_faulty or call.rejected):
        history.note_use(Use(call.site, *call.time_and_batch))
    batch = call.time_and_batch[1]
    if call.is_idle and not history.single_steps and are_samples(factors([batch])):
        history.single_steps = Use(call.site, *call.time_and_batch)
    history.note_sizes(*map(size_of, call.time_and_batch))
    history.idle_calls = history.idle_calls + 1 if call.is_idle else 0
    history.has_carried |= call.start is Start.CARRIED
    history.calls_at[call.site] += not call.rejected


def _walk(before: Pass, now: Pass) -> Pass | None:
    """The pass that a loop amounts to, if its input is the neighbour of the last call's input along some axis."""
    for pick in reversed(now.input.all(Pick)):
        for last in before.input.all(Pick):
            is_next = pick.axis.track is last.axis.track and subtract(pick.index, last.index) in (1, -1)
            if is_next and not any(pick.axis.track is axis.track for axis in factors([now.batch])):
                return replace(now, input=now.input.view(pick.layout), time=(pick.axis,), walked_at=pick.site)
    return None
