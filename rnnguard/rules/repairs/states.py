"""Repairs of an initial state, where it is made."""

import ast
from collections.abc import Iterator

from rnnguard.algebra.axes import size_of
from rnnguard.algebra.events import LayerCall
from rnnguard.algebra.evidence.claims import Role
from rnnguard.algebra.evidence.names import name_of, size_arguments
from rnnguard.algebra.marks import Start
from rnnguard.algebra.sizes import equal
from rnnguard.rules.edits import Edits, Source, Unclear, integer, plain_call, repair, repair_of_model, require

_MAKERS = {"zeros", "ones", "randn", "rand", "new_zeros", "new_ones"}
_SAME_SHAPE_METHODS = {"to", "cuda", "cpu", "float", "double", "type_as", "requires_grad_", "detach", "clone"}
_SAME_SHAPE_FUNCTIONS = {"Variable", "zeros_like"}


def _origin(source: Source, node: ast.expr) -> ast.expr:
    """The expression that gave this one its shape."""
    match source.assigned(node):
        case ast.Call(func=ast.Attribute(value=inner, attr=method)) if method in _SAME_SHAPE_METHODS:
            return _origin(source, inner)
        case ast.Call(func=function, args=[inner, *_]) if name_of(function) in _SAME_SHAPE_FUNCTIONS:
            return _origin(source, inner)
        case other:
            return other


def _parts(source: Source, call: LayerCall) -> list[ast.expr]:
    """The expression for h0, and for an LSTM that for c0."""
    require(not call.layer.is_cell and len(call.batched_states) == len(call.layer.state_widths))
    given = source.argument(1, "hx")
    if call.layer.kind != "LSTM":
        return [given]
    match source.assigned(given):
        case ast.Tuple(elts=[first, second]):
            return [first, second]
    raise Unclear


def _written_sizes(source: Source, call: LayerCall) -> Iterator[list[ast.expr]]:
    """For each part of a state that is made on the spot, its three sizes."""
    require(call.start is not Start.CARRIED)
    for part in _parts(source, call):
        maker = plain_call(_origin(source, part))
        sizes = size_arguments(maker)
        require(name_of(maker.func) in _MAKERS and len(sizes) == 3)
        yield sizes


def _resized(call: LayerCall, position: int, owner: ast.expr, text: str, source: Source) -> Edits:
    """Write `text` for one size of each part. It reads `owner`, which must exist by then."""
    while isinstance(owner, ast.Attribute):
        owner = owner.value
    if not isinstance(owner, ast.Name):
        raise Unclear
    sizes = [each[position] for each in _written_sizes(source, call)]
    require(all(source.is_same_at(owner.id, size, source.node) for size in sizes))
    return tuple(edit for size in sizes for edit in source.replace(size, text))


def _layer_expression(source: Source, call: LayerCall) -> tuple[ast.expr, str]:
    require(source.text(source.call.func) == call.layer.callee)
    return source.call.func, source.text(source.call.func)


def layers_first(call: LayerCall) -> Edits | None:
    if not all(equal(state.shape[1], call.layer.state_rows) for _, state in call.batched_states):
        return None
    return _sizes_exchanged(call) or _axes_exchanged(call)


@repair
def _sizes_exchanged(call: LayerCall) -> Edits:
    source = Source(call.site)
    return tuple(edit for sizes in _written_sizes(source, call) for edit in source.reorder(sizes, (1, 0, 2)))


@repair_of_model
def _axes_exchanged(call: LayerCall) -> Edits:
    source = Source(call.site)
    require(call.start is Start.GIVEN and not call.worked_before)
    return tuple(edit for part in _parts(source, call) for edit in _exchanged(source, part))


def _exchanged(source: Source, part: ast.expr) -> Edits:
    match source.assigned(part):
        case ast.Call(func=ast.Attribute(attr="unsqueeze"), args=[axis]) if integer(axis) == 1:
            return source.replace(axis, "0")
        case ast.Call(func=ast.Attribute(attr="view" | "reshape" | "stack" | "repeat" | "expand")):
            return source.append(part, ".transpose(0, 1).contiguous()")
    raise Unclear  # it may be None, or the right way round, in another call


@repair
def one_row_for_each_layer(call: LayerCall) -> Edits:
    source, layer = Source(call.site), call.layer
    require(layer.bidirectional is not None and all(equal(s.shape[1], call.batch_size) for _, s in call.batched_states))
    # A state with more rows than the layer needs may show that the layer was meant to be deeper, or two-way.
    require(all(state.shape[0] == 1 or equal(state.shape[0], layer.num_layers) for _, state in call.batched_states))
    owner, name = _layer_expression(source, call)
    return _resized(call, 0, owner, f"{name}.num_layers{' * 2' if layer.bidirectional else ''}", source)


@repair
def batch_of_the_input(call: LayerCall) -> Edits:
    """Resizing the state of a swapped input would end the crash, and leave the model unable to learn."""
    time, batch = call.time_and_batch
    has_rows = any(axis.evidence(Role.BATCH) for axis in batch)
    require(call.padded and (has_rows or call.worked_before))
    require(not any(equal(state.shape[1], size_of(time)) for _, state in call.batched_states))
    source = Source(call.site)
    given = source.argument(0, "input")
    require(isinstance(given, ast.Name))
    return _resized(call, 1, given, f"{source.text(given)}.size({0 if call.layer.batch_first else 1})", source)


@repair
def hidden_size_wide(call: LayerCall) -> Edits:
    source = Source(call.site)
    require(call.layer.proj_size == 0)
    owner, name = _layer_expression(source, call)
    return _resized(call, 2, owner, f"{name}.hidden_size", source)
