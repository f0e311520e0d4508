"""Sending the calls of one of torch's functions through a handler of ours, without rebinding its name.

The function object stays, and only its code is exchanged. So every alias of it, made before or after, is still the
same object and behaves alike, and it pickles as it always did.
"""

import inspect
from collections.abc import Callable
from functools import cache, update_wrapper
from sys import _getframe
from types import CodeType, FunctionType
from typing import Any

from torch.compiler import is_dynamo_compiling

from rnnguard.runtime.hooks import presence
from rnnguard.runtime.interrupts import is_interrupt
from rnnguard.runtime.state.owners import TRAMPOLINE
from rnnguard.runtime.torch_private import exchange_code, hide_from_compiler
from rnnguard.runtime.tracebacks import hide_our_frames

Handler = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]  # the original, and its arguments

_originals: dict[Any, tuple[CodeType, dict[str, Any] | None]] = {}  # each diverted function's code and keyword defaults


def _diverted(*args: Any, _original: Any, _handler: Any, _is_compiling: Any, _tidy: Any, **kwargs: Any) -> Any:
    # This runs with the globals of torch's module, so all that it needs comes in as keyword defaults.
    if _is_compiling():
        return _original(*args, **kwargs)
    try:
        return _handler(_original, args, kwargs)
    except BaseException as error:
        _tidy(error)
        raise


def _tidy(error: BaseException) -> None:
    if is_interrupt(error):
        presence.recover(_getframe(1).f_back)
    hide_our_frames(error)


@cache
def _stand_in(path: str, qualified_name: str, name: str, free_variables: tuple[str, ...]) -> CodeType:
    """One for each function, so that it is still warm at the next watch. Dynamo decides by its path how to compile."""
    return _diverted.__code__.replace(
        co_filename=path, co_name=name, co_qualname=TRAMPOLINE, co_freevars=free_variables
    )


def divert(function: Any, handler: Handler) -> None:
    function = inspect.unwrap(function)
    code, defaults = _originals[function] = function.__code__, function.__kwdefaults__
    original = FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
    original.__kwdefaults__ = defaults
    del update_wrapper(original, function).__wrapped__
    stand_in = _stand_in(code.co_filename, code.co_qualname, code.co_name, code.co_freevars)
    hide_from_compiler(stand_in, callees_too=False)
    ours = {"_original": original, "_handler": handler, "_is_compiling": is_dynamo_compiling, "_tidy": _tidy}
    # In this order, because another thread may call it at any moment. TorchScript reads the source of `__wrapped__`.
    vars(function).update(__wrapped__=original, __signature__=inspect.signature(original))
    function.__kwdefaults__ = (defaults or {}) | ours
    exchange_code(function, stand_in)


def undo_diversions() -> None:
    for function, (code, defaults) in list(_originals.items()):
        exchange_code(function, code)
        function.__kwdefaults__ = defaults
        for name in ("__wrapped__", "__signature__"):
            vars(function).pop(name, None)
        del _originals[function]
