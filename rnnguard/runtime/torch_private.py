"""Everything that rnnguard asks of torch beyond its public API, or that differs between releases.

`tests/runtime/test_torch_private.py` pins each.
"""

import sys
import weakref
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from types import CodeType, FrameType, FunctionType
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks
from torch.overrides import TorchFunctionMode
from torch.utils import _device
from torch.utils.data import BatchSampler
from torch.utils.data.dataloader import _BaseDataLoaderIter, _DatasetKind

from rnnguard.runtime.interrupts import undoing

T = TypeVar("T")

LoaderIterator = _BaseDataLoaderIter
UnseenByModes = torch._C.DisableTorchFunction
# Its exit also restores whether gradients and autocast are on.
InferenceMode: Any = torch._C._InferenceMode
is_profiling = torch._C._autograd._profiler_enabled
show_to_profiler = torch._C._autograd._enable_record_function  # this thread's operations

_FRAMES: Any = torch._C._dynamo.eval_frame
_CAN_HIDE_CALLEES = hasattr(_FRAMES, "set_code_exec_strategy")


class _UnseenByDispatchOrCompiler:
    """An older Dynamo would compile what our handlers call, and fail where dispatch is off."""

    def __enter__(self) -> None:
        self._compiler = _FRAMES.set_eval_frame(None)
        self._dispatch = torch._C._DisableTorchDispatch()
        type(self._dispatch).__enter__(self._dispatch)  # a call of the bound method upsets cProfile on Python 3.12

    def __exit__(self, *_: object) -> None:
        type(self._dispatch).__exit__(self._dispatch, None, None, None)
        del self._dispatch
        _FRAMES.set_eval_frame(self._compiler)


UnseenByDispatch: Any = torch._C._DisableTorchDispatch if _CAN_HIDE_CALLEES else _UnseenByDispatchOrCompiler
# An older torch keeps the default device on top of the modes, and pops whatever is there to change it.
_IS_DEVICE_LOWEST = hasattr(_device, "_len_torch_function_stack")

LIST_WRITERS = {torch._foreach_add_, torch._foreach_sub_, torch._foreach_addcdiv_}

_push_mode = torch._C._push_on_torch_function_stack
_pop_mode = torch._C._pop_torch_function_stack
mode_count = torch._C._len_torch_function_stack
_mode_at = torch._C._get_function_stack_at

_GLOBAL_HOOKS: tuple[dict[int, Any], ...] = (
    _global_optimizer_pre_hooks,
    _global_optimizer_post_hooks,
    nn.modules.module._global_parameter_registration_hooks,
    nn.modules.module._global_forward_pre_hooks,
    nn.modules.module._global_forward_hooks,
)

_USES_OF_THE_STACK = {"handle_torch_function", "_pop_mode"}  # in a function's code

# An older torch has no such class, and raises a plain RuntimeError.
AcceleratorError: type[Exception] = getattr(torch, "AcceleratorError", type("NeverRaised", (Exception,), {}))

NOTE = "<rnnguard>"

_CALL = nn.Module._call_impl.__code__
# In torch 2.4, hooks run in the call's own frame.
_HOOKED_CALL = next((code for code in _CALL.co_consts if getattr(code, "co_name", "") == "inner"), _CALL)


def take_out(mode: object) -> int:
    """Remove a mode from this thread's stack. Returns its place, counted from 1 at the top, or 0 if it was absent."""
    count = mode_count()
    if count and _mode_at(count - 1) is mode:
        _pop_mode()
        return 1
    if count < 2:
        return 0
    top = _mode_at(count - 1)
    try:
        _pop_mode()
        place = take_out(mode)
    finally:
        _push_mode(top)
    return place and place + 1


def has_mode(mode: object) -> bool:
    count = mode_count()
    return count > 0 and (_mode_at(count - 1) is mode or any(each is mode for each in mode_stack()))


def put_back(mode: object, place: int) -> None:
    if place <= 1 or not mode_count():
        _push_mode(mode)
        return
    top = _mode_at(mode_count() - 1)
    try:
        _pop_mode()
        put_back(mode, place - 1)
    finally:
        _push_mode(top)


class OwnMode(TorchFunctionMode):
    """torch's `__exit__` pops whatever is on top, even if an interrupt has already taken this mode off."""

    def __exit__(self, *_: object) -> None:
        take_out(self)


def mode_stack() -> list[object]:
    return [_mode_at(at) for at in range(mode_count())]


def set_mode_stack(modes: list[object]) -> None:
    while mode_count():
        _pop_mode()
    for mode in modes:
        _push_mode(mode)


def _default_device() -> object:
    """The mode of `set_default_device`, where torch insists that it is lowest on the stack."""
    return getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None) if _IS_DEVICE_LOWEST else None


def can_insert_mode() -> bool:
    """Not while torch is about to put things back: after `backward()` the stack, or after a call the default device."""
    device = _default_device()
    return not is_in_backward() and (device is None or (mode_count() > 0 and _mode_at(0) is device))


def insert_mode(mode: object) -> None:
    """Go under the modes of open `with` blocks, which pop whatever is on top. The default device must stay lowest."""
    while take_out(mode):
        pass
    count = mode_count()
    put_back(mode, count + (not count or _mode_at(0) is not _default_device()))


def is_stack_in_use(frame: FrameType | None) -> bool:
    """Whether a call, at or above this frame, may have seen a mode on the stack and be about to take it off.

    A signal handler or a finalizer can run at that very moment.
    """
    while frame and _USES_OF_THE_STACK.isdisjoint(frame.f_code.co_names):
        frame = frame.f_back
    return frame is not None


def remove_global_hooks(*hooks: object) -> None:
    """It needs no handle, which an interrupt can lose."""
    for table in _GLOBAL_HOOKS:
        for key in [key for key, hook in table.items() if hook in hooks]:
            nn.modules.module._global_forward_hooks_always_called.pop(key, None)
            del table[key]


def without_saved_tensor_hooks(work: Callable[[], T]) -> T:
    autograd: Any = torch._C._autograd
    if pause := getattr(autograd, "_saved_tensors_hooks_set_tracing", None):
        return undoing(lambda: pause(False), lambda: (pause(True), work())[1])
    # In an older torch they can only be covered by others.
    covering = torch.autograd.graph.saved_tensors_hooks(Tensor.detach, Tensor.detach)
    with covering if autograd._saved_tensors_hooks_is_enabled() else nullcontext():
        return work()


def hide_from_compiler(code: CodeType, callees_too: bool = True) -> None:
    """Like `torch.compiler.disable`, without its cost per call and its import of Dynamo, which takes seconds."""
    if not _CAN_HIDE_CALLEES:
        _FRAMES.skip_code(code)
        for name, module in list(sys.modules.items()):
            if name.startswith("rnnguard.runtime."):
                _hide_each_function(vars(module), name)
        return
    skip = _FRAMES._FrameAction.SKIP
    strategy = _FRAMES._FrameExecStrategy(skip, skip if callees_too else _FRAMES._FrameAction.DEFAULT)
    _FRAMES.set_code_exec_strategy(code, strategy)


def _hide_each_function(namespace: Mapping[str, object], module: str) -> None:
    """For an older torch, which can skip a function, but not what that one calls."""
    for item in list(namespace.values()):
        if type(item) is FunctionType and item.__module__ == module:
            _FRAMES.skip_code(item.__code__)
        elif isinstance(item, type) and item.__module__ == module:
            _hide_each_function(vars(item), module)


def running_eagerly() -> AbstractContextManager[object]:
    if "torch._dynamo" not in sys.modules:  # nothing is compiled, and importing it takes seconds
        return nullcontext()
    if hasattr(torch.compiler, "set_stance"):
        return torch.compiler.set_stance("force_eager")
    return sys.modules["torch._dynamo"].config.patch(disable=True)  # this only keeps it from compiling more


def saved_compiler_stance() -> Callable[[], None]:
    """Gives what undoes a `running_eagerly` whose exit an interrupt has prevented."""
    frames = sys.modules.get("torch._dynamo.eval_frame")
    stance = getattr(frames, "_stance", None)
    return partial(setattr, frames, "_stance", stance) if stance else lambda: None


def exchange_code(function: Any, code: CodeType) -> None:
    """Dynamo remembers each function's parameters, and must be made to read them again."""
    function.__code__ = code
    getattr(sys.modules.get("torch._dynamo.variables.functions"), "_spec_cache", {}).pop(function, None)


def compiled_graphs() -> int:
    utils = sys.modules.get("torch._dynamo.utils")
    return utils.counters.get("stats", {}).get("unique_graphs", 0) if utils else 0


def is_in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


def is_trained(tensor: Tensor) -> bool:
    """A view is ruled out first: once it has been written to under `no_grad`, its `is_leaf` raises."""
    return tensor.requires_grad and tensor._base is None and tensor.is_leaf


def is_computed(tensor: Tensor) -> bool:
    """From something that is trained. A view is asked through its base, for the same reason."""
    return tensor.requires_grad and not (tensor if tensor._base is None else tensor._base).is_leaf


def is_plain_parameter(tensor: Tensor) -> bool:
    """Of `Parameter`, or of a subclass that leaves torch's calls as they are."""
    kind: Any = type(tensor)
    is_unchanged = issubclass(kind, nn.Parameter) and kind.__torch_function__ is nn.Parameter.__torch_function__
    return is_unchanged and kind.__torch_dispatch__ is Tensor.__torch_dispatch__


def is_transformed(tensor: Tensor) -> bool:
    """Inside `torch.func`, where values cannot be read."""
    return torch._C._functorch.is_functorch_wrapped_tensor(tensor)


def untransformed(tensor: Tensor) -> Tensor:
    """What was given to `torch.func.grad` or the like, for the stand-in that the function received."""
    while is_transformed(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor


def module_key(module: nn.Module) -> int:
    """Tells modules apart, but is the same for the replicas that `nn.DataParallel` makes at each call."""
    return id(module._non_persistent_buffers_set)


def when_module_is_gone(module: nn.Module, callback: Callable[..., Any], *args: Any) -> weakref.finalize:
    """Calls back when its key is free for another, or at exit."""
    return weakref.finalize(module._non_persistent_buffers_set, callback, *args)


def has_buffers(module: nn.Module) -> bool:
    return bool(module._buffers)


def own_parameters(module: nn.Module) -> dict[str, Tensor]:
    """Like the next function, this calls no method that a subclass could override."""
    return {name: each for name, each in module._parameters.items() if each is not None}


def modules_in(model: nn.Module) -> list[nn.Module]:
    found, seen = [model], {id(model), id(None)}
    for module in found:
        children = {id(each): each for each in module._modules.values() if id(each) not in seen}
        seen.update(children)
        found.extend(each for each in children.values() if each is not None)
    return found


def frame_notes(frame: FrameType) -> dict[str, Any]:
    """A place, under the key `NOTE`, that lasts as long as one call of a torch function. Never use a user's frame.

    Python keeps a key in `f_locals` that names no variable. A table of our own could not tell when the call ends.
    """
    return frame.f_locals


def is_module_call(frame: FrameType) -> bool:
    """Whether this is the frame that calls a module's `forward`."""
    return frame.f_code is _CALL or frame.f_code is _HOOKED_CALL


def is_inside_a_module(frame: FrameType | None) -> bool:
    while frame and not is_module_call(frame):
        frame = frame.f_back
    return frame is not None


def module_call(frame: FrameType) -> tuple[nn.Module, tuple[Any, ...], dict[str, Any]]:
    variables = frame.f_locals
    return variables["self"], variables["args"], variables["kwargs"]


@dataclass(frozen=True)
class LoaderSettings:
    dataset: Any
    collate: Callable[..., Any]
    batch_sampler: Any  # None where the loader does no batching


def loader_settings(iterator: _BaseDataLoaderIter) -> LoaderSettings:
    makes_batches = iterator._auto_collation or type(iterator._index_sampler) is BatchSampler
    sampler = iterator._index_sampler if makes_batches else None
    return LoaderSettings(iterator._dataset, iterator._collate_fn, sampler)


def batches_yielded(iterator: _BaseDataLoaderIter) -> int:
    return iterator._num_yielded


def is_full_batch(iterator: Any) -> bool:
    """Whether the batch just made from a plain `BatchSampler` has `batch_size` samples. `len` would call the user."""
    if iterator._dataset_kind != _DatasetKind.Map or not getattr(iterator, "_in_order", True):
        return False
    if iterator._index_sampler.drop_last:
        return True
    if iterator._num_workers:
        return iterator._send_idx > iterator._num_yielded  # a later batch has been drawn
    drawing = iterator._sampler_iter.gi_frame
    variables = drawing.f_locals if drawing else {}
    # In an older torch, the list has its full length from the start, and a counter says how much of it is filled.
    return variables.get("idx_in_batch", len(variables.get("batch", ()))) == iterator._index_sampler.batch_size


def version_of(tensor: Tensor) -> int:
    """It goes up with each write to the tensor, or to a view of it."""
    return tensor._version


def base_of(tensor: Tensor) -> Tensor | None:
    """The tensor that this one is a view of."""
    return tensor._base
