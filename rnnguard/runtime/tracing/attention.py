"""Calls of torch's attention layers, as events. A layer inside another is part of the outer call."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from rnnguard.algebra.attention import AttentionCall
from rnnguard.algebra.marks import Pass
from rnnguard.algebra.ops.attention import attend
from rnnguard.algebra.specs.attention import ATTENTION
from rnnguard.algebra.specs.layers import Layer
from rnnguard.algebra.values import Value
from rnnguard.runtime import judging
from rnnguard.runtime.contracts.forwards import declare_inputs, declare_running_forwards
from rnnguard.runtime.contracts.torch_calls import attention_accepts
from rnnguard.runtime.faults import isolated
from rnnguard.runtime.session import is_recording_a_graph, session
from rnnguard.runtime.state.table import is_ordinary
from rnnguard.runtime.torch_private import hide_from_compiler, modules_in, own_parameters

FORWARDS = [getattr(nn, name).forward for name in ATTENTION]
_STOCK = {*(getattr(nn, name) for name in ATTENTION)}


def kind_of(forward: Any) -> str:
    return forward.__qualname__.removesuffix(".forward")


def is_whole(module: nn.Module, kind: str) -> bool:
    """Whether it holds only torch's own layers. In those of the user's, each inner call is judged instead."""
    if kind == "Transformer":
        parts = (module.encoder, "TransformerEncoder"), (module.decoder, "TransformerDecoder")
        return all(type(part) in _STOCK and is_whole(part, name) for part, name in parts)  # type: ignore[arg-type]
    if ATTENTION[kind].is_stack:
        return all(type(layer) in _STOCK for layer in module.layers)  # type: ignore[union-attr]
    return kind == "MultiheadAttention" or type(module.self_attn) in _STOCK


def examine(forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
    """`result` is the exception, if PyTorch raised one."""
    if not is_recording_a_graph():
        kind = kind_of(forward)
        given = dict(zip(ATTENTION[kind].parameters.split(), args[1:], strict=False)) | kwargs
        _examine(args[0], kind, given, result)


def _examine(module: nn.Module, kind: str, given: dict[str, Any], result: Any) -> None:
    spec, site = ATTENTION[kind], session.sites.user_site()
    rejection = result if isinstance(result, Exception) else None
    if not is_ordinary(given.get(spec.query)):
        return
    inner = next((each for each in modules_in(module) if isinstance(each, nn.MultiheadAttention)), None)
    if inner is None:
        return
    width, built = inner.embed_dim, session.layers.of(inner).built
    record = session.layers.of(module)
    layer = Layer(record, kind, width, width, batch_first=bool(inner.batch_first), built=built, callee=site.callee)
    widths = spec.widths(width, inner.kdim, inner.vdim) if rejection else {}
    fits = all(given[name].shape[-1:] == (due,) for name, due in widths.items() if is_ordinary(given.get(name)))
    if rejection and fits and attention_accepts(layer, inner.num_heads, given):
        return  # out of memory, or the like
    declare_running_forwards()
    declare_inputs(module, given[spec.parameters.split()[0]], site)
    values = {name: session.table.abstract(each) for name, each in given.items()}
    call = AttentionCall(site, layer, inner.num_heads, values, bool(rejection), record.history, widths)
    value = attend(judging.context(kind, site, rejection), call)
    count(value, module.training)
    output = result[0] if type(result) is tuple else result
    if type(output) is Tensor:
        session.table.label(output, value)
        session.log_axes(None, [output])


def count(result: Value, is_training: bool = True) -> None:
    """Add the call that gave this result to the coverage."""
    for source in result.all(Pass)[-1:]:
        running = judging.running_modules() if session.guards else set()
        guards = [guard for guard in session.active_guards if guard.covers({source.layer.identity}, running)]
        for listener in (*session.watches, *guards):
            listener.coverage_log.has_evaluated |= not (is_training and torch.is_grad_enabled())
            listener.coverage_log.add(result)


def note_construction(module: nn.Module, name: str, parameter: nn.Parameter) -> None:
    if not is_dynamo_compiling() and name == "in_proj_weight" and isinstance(module, nn.MultiheadAttention):
        isolated(_note_first_place, module)


def _note_first_place(module: nn.Module) -> None:
    record = session.layers.of(module)
    record.built = record.built or session.sites.user_site()


for _function in (is_whole, note_construction):
    hide_from_compiler(_function.__code__)


def needs_gradients(module: nn.Module) -> bool:
    """Of an encoder's layers, torch asks only the first."""
    first = next((each for each in modules_in(module) if isinstance(each, nn.MultiheadAttention)), None)
    return (
        torch.is_grad_enabled()
        and first is not None
        and any(each is not None and each.requires_grad for each in own_parameters(first).values())
    )
