"""Running a user's model for an experiment, and leaving no trace of it."""

import copy
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from rnnguard.report.errors import UsageError
from rnnguard.report.installed import is_installed
from rnnguard.runtime.hooks.mode import MODE
from rnnguard.runtime.hooks.mode_stack import come_back, update
from rnnguard.runtime.interrupts import finish_context_managers, is_interrupt
from rnnguard.runtime.nested import rebuilt
from rnnguard.runtime.session import session, settings_here
from rnnguard.runtime.torch_private import (
    mode_stack,
    module_key,
    running_eagerly,
    saved_compiler_stance,
    set_mode_stack,
    take_out,
)
from rnnguard.runtime.watching import Watch

T = TypeVar("T")

_COPIED_WHOLE = (np.ndarray, np.random.Generator, np.random.RandomState, random.Random, set)


def require_module(model: object, function: str) -> None:
    wrap = "to check another method, wrap it in a module whose `forward` calls it"
    if not isinstance(model, nn.Module):
        raise UsageError(f"`{function}` takes a torch.nn.Module, not {type(model).__name__}; {wrap}")
    if getattr(type(model), "forward", None) is nn.Module.forward and "forward" not in vars(model):
        raise UsageError(f"`{type(model).__name__}` has no `forward`: {wrap}")
    if any(map(nn.parameter.is_lazy, (*model.parameters(), *model.buffers()))):
        raise UsageError(f"`{function}` would initialise this model's lazy layers: call the model once first")


def repairing_if_interrupted(work: Callable[..., T], *args: Any) -> T:
    """An interrupt can keep any of the context managers in `work` from ending."""
    __tracebackhide__ = True
    modes, only_watch, has_gradients = mode_stack(), session.thread.only_watch, torch.is_grad_enabled()
    is_untraced = session.thread.is_untraced
    try:
        return work(*args)
    except BaseException as error:
        if is_interrupt(error):
            finish_context_managers(error)
            session.thread.only_watch, session.thread.is_untraced = only_watch, is_untraced
            set_mode_stack([mode for mode in modes if mode is not MODE])
            torch.set_grad_enabled(has_gradients)
            update(sys._getframe(1))
        raise


@contextmanager
def untraced() -> Iterator[None]:
    """Run as if there were no guard and no watch. The model's own contracts still hold."""
    thread, was_untraced, place = session.thread, session.thread.is_untraced, take_out(MODE)
    try:
        thread.is_untraced = True
        with session.reporting_only_to(Watch(settings_here(), contracts_raise=True)):
            yield
    finally:
        thread.is_untraced = was_untraced
        come_back(place, sys._getframe(1))


class Sandbox:
    """Every `trial()` starts from the same model and random streams, and puts both back."""

    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self._modules = list(model.modules())
        # These must stay the same objects, yet a forward pass may write to them: `Embedding(max_norm=...)` does.
        self._weights = [(tensor, tensor.data, tensor.data.clone()) for tensor in _shared_tensors(model)]

    @contextmanager
    def trial(self) -> Iterator[None]:
        """The model in eval mode, without gradients, on copies of its buffers, attributes and hook tables."""
        saved = [(module, dict(vars(module)), module.training) for module in self._modules]
        restore_random_streams, restore_stance = _saved_random_streams(), saved_compiler_stance()

        def restore() -> None:
            for each in saved:
                _restore_attributes(*each)
            self._restore_weights()
            restore_random_streams()
            restore_stance()

        try:
            with torch.no_grad(), running_eagerly():
                copies: dict[int, Any] = {id(tensor): tensor for tensor, _, _ in self._weights}
                for module, attributes, _ in saved:
                    state = {name: value for name, value in attributes.items() if id(value) != module_key(module)}
                    vars(module).update({name: _copied(value, copies) for name, value in state.items()})
                self._model.eval()
                for module in self._modules:
                    _freeze_batch_statistics(module)
                yield
            restore()
        except BaseException:
            restore()  # perhaps again, after an interrupt
            raise

    def _restore_weights(self) -> None:
        for tensor, storage, values in self._weights:
            # Through `.data`, which autograd does not count as a change: a pending backward() stays valid.
            storage.copy_(values)
            tensor.data = storage


def _shared_tensors(model: nn.Module) -> list[Tensor]:
    scripted = [module for module in model.modules() if isinstance(module, torch.jit.ScriptModule)]
    return [*model.parameters(), *(buffer for module in scripted for buffer in module.buffers(recurse=False))]


def _restore_attributes(module: nn.Module, attributes: dict[str, Any], training: bool) -> None:
    vars(module).clear()
    vars(module).update(attributes)
    module.training = training  # a scripted module keeps it elsewhere


def _freeze_batch_statistics(module: nn.Module) -> None:
    """Without running statistics, batch norm mixes samples even in eval mode, and is meant to."""
    is_batch_norm = isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d | nn.SyncBatchNorm)
    if is_batch_norm and module.running_mean is None:

        def supply(norm: nn.Module, args: tuple[Tensor, ...]) -> None:
            like = args[0] if norm.weight is None else norm.weight
            norm.running_mean = torch.zeros(args[0].shape[1], dtype=like.dtype, device=like.device)
            norm.running_var = torch.ones_like(norm.running_mean)

        module.register_forward_pre_hook(supply)


def _copied(value: Any, copies: dict[int, Any]) -> Any:
    """A copy of whatever could carry state from one call to the next. Modules and unknown objects are shared."""
    if isinstance(value, str | int | float | None | nn.Module):
        return value
    if id(value) in copies:
        return copies[id(value)]
    result: Any
    if isinstance(value, Tensor):
        result = value.detach().clone()
    elif isinstance(value, torch.Generator):
        result = value.clone_state()
    elif isinstance(value, _COPIED_WHOLE):
        result = copy.copy(value) if isinstance(value, set) else copy.deepcopy(value)
    else:
        result = _with_parts_copied(value, copies)
    copies[id(value)] = result
    return result


def _with_parts_copied(value: Any, copies: dict[int, Any]) -> Any:
    result = value
    if isinstance(value, tuple):
        items = [_copied(item, copies) for item in value]
        if any(new is not old for new, old in zip(items, value, strict=True)):
            result = rebuilt(value, dict(enumerate(items)), {})
    elif isinstance(value, dict | list | deque):
        result = copies[id(value)] = copy.copy(value)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if (new := _copied(item, copies)) is not item:
                result[key] = new
    elif type(value) is SimpleNamespace or _is_plain_object(value):
        kind: Any = type(value)
        result = copies[id(value)] = kind.__new__(kind)
        vars(result).update({name: _copied(item, copies) for name, item in vars(value).items()})
    return result


def _is_plain_object(value: Any) -> bool:
    """Whether this is an instance of the user's own class with nothing but attributes, such as a holder of state."""
    kind = type(value)
    return (
        kind.__new__ is object.__new__
        and hasattr(value, "__dict__")
        and not any(hasattr(kind, special) for special in ("__slots__", "__del__"))
        and not _is_from_library(kind.__module__)
    )


def _is_from_library(module_name: str) -> bool:
    package = module_name.partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package in sys.stdlib_module_names or package == "rnnguard" or bool(file and is_installed(file))


def _saved_random_streams() -> Callable[[], None]:
    python, numpy, cpu = random.getstate(), np.random.get_state(), torch.get_rng_state()
    cuda = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    mps = torch.mps.get_rng_state() if torch.backends.mps.is_available() else None

    def restore() -> None:
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(cpu)
        torch.cuda.set_rng_state_all(cuda)
        if mps is not None:
            torch.mps.set_rng_state(mps)

    return restore
