"""Recurrent layers, padding and packing."""

import ast
from collections.abc import Hashable
from dataclasses import replace

from rnnguard.algebra.axes import order_of, resized, size_of
from rnnguard.algebra.events import LayerCall, PackCall, State
from rnnguard.algebra.marks import AssumedRank, Attached, Pass, Reported, Stale
from rnnguard.algebra.ops import sequences
from rnnguard.algebra.origins import ResultOf
from rnnguard.algebra.sizes import Formula, Size, subtract
from rnnguard.algebra.specs.layers import LAYERS, Layer, layer_of
from rnnguard.algebra.specs.uses import use_of
from rnnguard.algebra.values import Other, Packed, Unfollowable, Value
from rnnguard.lint.core.library import construct, models
from rnnguard.lint.core.machine import Call, Machine, Method
from rnnguard.lint.core.merging import ANY_RECURRENT
from rnnguard.lint.core.objects import (
    Array,
    Items,
    LibraryObject,
    Obj,
    Returned,
    Unknown,
    all_of,
    as_size,
    exact_items,
    plain,
    truth,
)
from rnnguard.lint.core.symbols import new_dim, symbols_in, with_rows, with_symbols
from rnnguard.lint.libraries import padding
from rnnguard.lint.project.sites import Node
from rnnguard.lint.project.syntax import unparse
from rnnguard.lint.tensors import methods, windows
from rnnguard.lint.tensors.attention import count
from rnnguard.lint.tensors.results import adopt

_UTILITIES = "torch.nn.utils.rnn"


@models("torch.nn torch.nn.modules.rnn", " ".join([*LAYERS, ANY_RECURRENT]))
def _build(machine: Machine, call: Call, kind: str) -> Obj:
    if kind == ANY_RECURRENT and len(call.args) > 3:
        return Unknown()  # from here on, the classes order their arguments differently
    machine.layer_events += 1
    machine.layers_built.add(machine.site(call.node))
    layer = construct(machine, call, kind, LAYERS.get(kind, LAYERS["GRU"]))
    machine.choices.note_unknown(call.node, layer.attributes)
    return layer


def _build_chosen(machine: Machine, call: Call) -> Obj:
    """Those who pick a class of `torch.nn` by name, and pass it these settings, pick a recurrent one."""
    signs = ({"num_layers"}, {"bidirectional"}, {"batch_first", "hidden_size"})
    return _build(machine, call, ANY_RECURRENT) if any(each <= call.kwargs.keys() for each in signs) else Unknown()


CHOSEN_BY_NAME = Method(_build_chosen)


def is_layer(module: LibraryObject) -> bool:
    return module.kind in LAYERS or module.kind == ANY_RECURRENT


def callee_of(machine: Machine, module: LibraryObject, node: Node) -> str | None:
    """In a `Sequential`, the line names the container and not the layer."""
    callee = node.func if isinstance(node, ast.Call) and machine.called.get(node) is module else None
    return unparse(callee)[:60] if isinstance(callee, ast.Attribute | ast.Name | ast.Subscript) else None


def _layer(machine: Machine, module: LibraryObject, state: Obj, node: Node) -> Layer:
    settings, kind = module.attributes, module.kind
    if kind == ANY_RECURRENT:
        kind = "LSTM" if exact_items(state) else "GRU"

    def size(name: str) -> Size:
        is_open = name == "proj_size" and not isinstance(plain(settings[name]), int)  # it may well be zero
        return None if is_open else as_size(settings[name])

    return layer_of(
        kind,
        size,
        lambda name: truth(settings[name]),
        identity=module,
        built=module.sites[-1],
        callee=callee_of(machine, module, node),
    )


def _state(given: Obj, layer: Layer) -> State:
    def part(obj: Obj) -> Value | Other:
        if isinstance(obj, Value):
            return obj
        if obj is None or isinstance(obj, tuple):
            return Other(type(obj).__name__ if obj is None else "tuple")
        return Value(None, obj.marks if isinstance(obj, Unknown) else None)

    if given is None or isinstance(given, Value):
        return given
    if (items := exact_items(given)) is not None:
        return tuple(map(part, items))
    return (part(given), part(given)) if layer.kind == "LSTM" else part(given)


def _input(machine: Machine, given: Obj, layer: Layer, state: State, node: Node) -> Value | Packed | Other:
    if isinstance(given, Value | Packed):
        return given
    if isinstance(given, Returned):
        return Other("tuple")
    # A state without a batch axis shows that the input has none.
    ranks = [
        each.rank
        for each in (state if isinstance(state, tuple) else (state,))
        if isinstance(each, Value) and each.layout
    ]
    rank = layer.batched_rank - (ranks[:1] == [layer.batched_rank - 1])
    return _assumed(machine, given, rank, node)


def _assumed(machine: Machine, given: Obj, rank: int, node: Node) -> Value:
    machine.need_rank(given, rank, certain=False)
    rows, marks = (given.rows, given.marks) if isinstance(given, Unknown) else (None, None)
    return with_rows(rows, [new_dim() for _ in range(rank)], marks).marked(AssumedRank(machine.site(node)))


def if_settled(due: Size, found: Size) -> Size:
    """A setting that appears on one side only may well be zero, as for optional extra features."""
    gap = symbols_in(subtract(due, found))
    return due if gap <= symbols_in(due) & symbols_in(found) or not isinstance(subtract(due, found), Formula) else None


def run(machine: Machine, module: LibraryObject, call: Call) -> Obj:
    machine.layer_events += 1
    given = call.get(1, "hx", None)
    layer = _layer(machine, module, given, call.node)
    state = _state(given, layer)
    source = _input(machine, call.get(0, "input"), layer, state, call.node)
    data = source.data if isinstance(source, Packed) else source
    if isinstance(data, Value) and data.rank:
        is_plain = machine.default_dtypes and data.dtype == "float64" and "dtype" not in module.attributes
        layer = replace(
            layer, input_size=if_settled(layer.input_size, data.shape[-1]), dtype="float32" if is_plain else None
        )
    context = machine.context(layer.class_name, call.node)
    event = LayerCall(context.site, layer, source, state, history=machine.histories[module])
    event.is_training, event.state_numbers = machine.grad and machine.training is not False, _numbers(event, given)
    if not machine.is_conditional:
        windows.learn(event)
    remarks = len(machine.conditions.certain)
    try:
        output, states = padding.after_layer(event, *sequences.recur(context, event))
    except Unfollowable:
        return machine.unknown(call.node)
    is_faulty = any(not each.finding.is_advice for each in machine.conditions.certain[remarks:])
    if is_faulty:
        event.history.calls_at[event.site] -= 1  # as if torch had rejected it
    # A swap that the user has waived shows the layout as well as one that is reported.
    use = use_of(states[0], is_faulty or states[0].has(Reported) or isinstance(source, Packed))
    count(machine, use, module.sites, machine.site(call.node), isinstance(call.get(0, "input"), Value | Packed))
    machine.layer_calls += 1
    machine.carried_states += any(map(_may_be_carried, exact_items(given) or [given]))
    event.history.has_carried |= isinstance(given, Unknown)
    finals = [_result(machine, each, call) for each in states]
    final: Obj = Returned(finals) if len(finals) == 2 else finals[0]
    if module.kind == ANY_RECURRENT and (given is None or isinstance(given, Unknown)):
        final = Unknown()
    if output is None:
        return final
    steps = _result(machine, output, call)
    if isinstance(source, Packed) and isinstance(steps, Value):
        steps = Packed(steps, source.batch_size)
    return Returned((steps, final))


def _numbers(call: LayerCall, state: Obj) -> Hashable:
    """The same tensors hold the same numbers, unless one may have been written through an alias."""
    parts = all_of(Value, exact_items(state) or [state])
    return tuple(each.serial for each in parts) if parts and not call.history.is_state_edited else None


def _may_be_carried(state: Obj) -> bool:
    return state.origin is ResultOf.FINAL_STATE or state.has(Pass) if isinstance(state, Value) else state is not None


def _result(machine: Machine, value: Value, call: Call) -> Obj:
    if not machine.grad:
        value.marks = {key: mark for key, mark in value.marks.items() if not isinstance(mark, Attached | Stale)}
    return adopt(machine, value, call)


@models(_UTILITIES, "pad_sequence pack_sequence")
def _pad(machine: Machine, call: Call, name: str) -> Obj:
    items = machine.iterate(call.get(0, "sequences"), call.node)
    batch_first = name == "pad_sequence" and truth(call.get(1, "batch_first", False))
    if batch_first is None or machine.is_conditional:
        return machine.unknown(call.node)
    parts, context = all_of(Value, items.items), machine.context(name, call.node)
    if not parts or not all(0 < part.rank == parts[0].rank for part in parts):
        # Only the first two axes are known: its use shows how many follow.
        whole = machine.unknown(call.node)
        if isinstance(whole, Unknown) and name == "pad_sequence":
            whole.rows = with_symbols(sequences.padded(context, [], items.length, batch_first).dims)[0][0]
        if not isinstance(whole, Value) or whole.rank < 2:
            return whole
        parts = [whole.view(whole.dims[1:])]
    result = sequences.padded(context, parts, items.length, batch_first)
    result.layout, result.dtype = with_symbols(result.dims), parts[0].dtype
    if name == "pad_sequence":
        return padding.of_sequences(machine, call, result, items.items, batch_first)
    return _packed(machine, PackCall(context.site, result, False, items.length), call)


@models(_UTILITIES, "pack_padded_sequence")
def _pack(machine: Machine, call: Call, name: str) -> Obj:
    source, lengths = call.get(0, "input"), call.get(1, "lengths")
    batch_first = truth(call.get(2, "batch_first", False))
    if isinstance(source, Returned):
        return methods.misused(machine, "`pack_padded_sequence`", call.node)
    machine.need_rank(lengths, 1, certain=True)
    if isinstance(source, Unknown) and batch_first is not None:
        source = _assumed(machine, source, 3, call.node)
    if not isinstance(source, Value) or source.rank < 2 or batch_first is None:
        return Unknown()
    rows = machine.length(lengths, call.node) if isinstance(lengths, Value | Array | Items) else None
    rows = rows or None  # a list that seems empty was filled out of sight
    known = all_of(int, map(plain, exact_items(lengths) or ())) or None
    is_sorted = truth(call.get(3, "enforce_sorted", True))
    order = order_of(lengths.dims[0]) if isinstance(lengths, Value) and lengths.rank else None
    event = PackCall(machine.site(call.node), source, batch_first, rows, known, is_sorted, order)
    event.history = machine.packings[machine.site(call.node)]
    return _packed(machine, event, call)


def _packed(machine: Machine, event: PackCall, call: Call) -> Obj:
    data = adopt(machine, sequences.pack(machine.context("pack", call.node), event), call)
    return Packed(data, size_of(event.time_and_batch[1])) if isinstance(data, Value) else data


@models(_UTILITIES, "pad_packed_sequence")
def _unpack(machine: Machine, call: Call, name: str) -> Obj:
    packed, batch_first = call.get(0, "sequence"), truth(call.get(1, "batch_first", False))
    if not isinstance(packed, Packed) or batch_first is None or not packed.data.rank:
        return machine.unknown(call.node, packed), Unknown()
    padded, lengths = sequences.unpack(machine.context(name, call.node), packed.data, None, batch_first)
    if (total := as_size(call.get(3, "total_length", None))) is not None:
        padded.layout = tuple(resized(dim, total) if at == batch_first else dim for at, dim in enumerate(padded.dims))
    padded = padding.of_unpacked(machine, call, padded, batch_first)
    return adopt(machine, padded, call), adopt(machine, lengths, call)
