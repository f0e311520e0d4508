"""Declarations that need no decorator: jaxtyping annotations on a `forward`, and `guard(inputs=...)`."""

import inspect
from functools import lru_cache
from types import FrameType
from typing import Any

from torch import Tensor, nn

from rnnguard.algebra.site import Site
from rnnguard.runtime.contracts import annotations
from rnnguard.runtime.contracts.naming import check_axes, name_tensor
from rnnguard.runtime.session import session
from rnnguard.runtime.state.sites import definition_site
from rnnguard.runtime.state.table import is_ordinary
from rnnguard.runtime.torch_private import NOTE, frame_notes, is_module_call, module_call, module_key


def declare_running_forwards(frame: FrameType | None = None) -> None:
    """Apply the declarations of the module calls under way, outermost first, each once.

    They are found on the stack: a hook or a wrapper would be copied with the model, and upset `torch.jit.script`.
    """
    frame, fresh = frame or inspect.currentframe(), []
    while frame:
        if is_module_call(frame):
            notes = frame_notes(frame)
            if NOTE in notes:
                break
            notes[NOTE] = True
            fresh.append(frame)
        frame = frame.f_back
    for call in reversed(fresh):
        module, args, kwargs = module_call(call)
        if session.guards and (args or kwargs):
            declare_inputs(module, args[0] if args else next(iter(kwargs.values())), session.sites.user_site(call))
        if declared := _declared(getattr(type(module), "forward", None)):  # TorchScript classes have none
            _declare_arguments(*declared, (module, *args), kwargs, session.sites.user_site(call))


def declare_inputs(module: nn.Module, first: Any, site: Site) -> None:
    guard = session.guards.get(module_key(module))
    if guard and guard.inputs and issubclass(type(first), Tensor):
        check_axes(first, guard.inputs, "the model's first argument", site, guard.site, about=module)


@lru_cache(maxsize=4096)
def _declared(forward: Any) -> tuple[inspect.Signature, dict[str, Any], Site] | None:
    if not inspect.isfunction(forward) or hasattr(forward, "__rnnguard__"):
        return None
    if str(forward.__module__).startswith("torch."):
        return None
    try:
        written = annotations.resolved(forward, may_call=False)
    except Exception:
        return None  # an annotation can be any text, and nothing else ever evaluates it
    arrays = {name: each for name, each in written.items() if name != "return" and annotations.mentions_array(each)}
    return (
        (annotations.signature(forward), arrays, definition_site(inspect.unwrap(forward).__code__)) if arrays else None
    )


def _declare_arguments(
    signature: inspect.Signature,
    arrays: dict[str, Any],
    declared_at: Site,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    site: Site,
) -> None:
    """Nothing enforces these annotations, so they may be stale: one whose rank does not fit says nothing."""
    given = dict(zip(signature.parameters, args, strict=False)) | kwargs
    for name in arrays.keys() & given.keys():
        for path, part, annotation in annotations.parts(given[name], arrays[name], name):
            if is_ordinary(part) and annotations.is_array(annotation):
                name_tensor(part, annotations.axis_words(annotation), f"argument `{path}`", site, declared_at)
