"""Sending the calls of one of torch's functions through a handler or a hook of ours, without rebinding its name.

The function object stays, and only its code is exchanged. So every alias of it, made before or after, is still the
same object and behaves alike, and it pickles as it always did.
"""

import ast
import inspect
from collections.abc import Callable
from functools import cache, update_wrapper
from sys import _getframe
from types import CodeType, FunctionType
from typing import Any

from torch.compiler import is_dynamo_compiling

from rnnguard.runtime.hooks import mode_stack
from rnnguard.runtime.state.owners import TRAMPOLINE
from rnnguard.runtime.torch_private import exchange_code, hide_from_compiler
from rnnguard.runtime.tracebacks import hide_our_frames

Handler = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]  # the original, and its arguments

_originals: dict[Any, tuple[CodeType, dict[str, Any] | None]] = {}  # each function's own code and keyword defaults


def _intercepted(*args: Any, _original: Any, _handler: Any, _is_compiling: Any, _tidy: Any, **kwargs: Any) -> Any:
    # This runs with the globals of torch's module, so all that it needs comes in as keyword defaults.
    if _is_compiling():
        return _original(*args, **kwargs)
    try:
        return _handler(_original, args, kwargs)
    except BaseException as error:
        _tidy(error)
        raise


def _tidy(error: BaseException) -> None:
    mode_stack.update(_getframe(1).f_back)  # an interrupt can land between taking the mode out and putting it back
    hide_our_frames(error)


@cache
def _stand_in(path: str, qualified_name: str, name: str, free_variables: tuple[str, ...]) -> CodeType:
    """One for each function, so that it is still warm at the next watch. Dynamo decides by its path how to compile."""
    return _intercepted.__code__.replace(
        co_filename=path, co_name=name, co_qualname=TRAMPOLINE, co_freevars=free_variables
    )


def intercept(function: Any, handler: Handler) -> None:
    function = inspect.unwrap(function)
    code, defaults = _originals[function] = function.__code__, function.__kwdefaults__
    original = FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
    original.__kwdefaults__ = defaults
    del update_wrapper(original, function).__wrapped__
    stand_in = _stand_in(code.co_filename, code.co_qualname, code.co_name, code.co_freevars)
    hide_from_compiler(stand_in, callees_too=False)
    ours = {"_original": original, "_handler": handler, "_is_compiling": is_dynamo_compiling, "_tidy": _tidy}
    vars(function)["__wrapped__"] = original  # TorchScript reads its source
    _exchange(function, stand_in, ours)


def call_first(function: Any, hook: Callable[..., None]) -> None:
    """Have the function start by giving `hook` its arguments. Unlike `intercept`, this puts no frame on the stack."""
    function = inspect.unwrap(function)
    _originals[function] = function.__code__, function.__kwdefaults__
    hide_from_compiler(hook.__code__)
    _exchange(function, _with_hook(function.__code__), {"_hook": hook, "_is_compiling": is_dynamo_compiling})


@cache
def _with_hook(code: CodeType) -> CodeType:
    """The function's own source, compiled again with one more statement. Every line and column stays as it was."""
    lines, first = inspect.getsourcelines(code)
    tree = ast.parse("\n" * (first - 2) + "class _:\n" + "".join(lines))  # only methods get hooks
    method: Any = next(node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    given = method.args
    names = [each.arg for each in (*given.args, given.vararg, given.kwarg) if each]
    statement = ast.parse(f"_is_compiling() or _hook({', '.join(names)})").body[0]
    for node in ast.walk(statement):
        ast.copy_location(node, method.args.args[0])
    method.body.insert(0, statement)
    given.kwonlyargs += [ast.copy_location(ast.arg(name), method) for name in ("_hook", "_is_compiling")]
    given.kw_defaults += [None, None]
    holder = next(each for each in compile(tree, code.co_filename, "exec").co_consts if isinstance(each, CodeType))
    new = next(each for each in holder.co_consts if isinstance(each, CodeType) and each.co_name == code.co_name)
    return new.replace(co_qualname=code.co_qualname)


def _exchange(function: Any, code: CodeType, ours: dict[str, Any]) -> None:
    # In this order, because another thread may call it at any moment.
    vars(function)["__signature__"] = _signature_of(function)
    function.__kwdefaults__ = (function.__kwdefaults__ or {}) | ours
    exchange_code(function, code)


_signature_of = cache(inspect.signature)


def undo_interceptions() -> None:
    for function, (code, defaults) in list(_originals.items()):
        exchange_code(function, code)
        function.__kwdefaults__ = defaults
        for name in ("__wrapped__", "__signature__"):
            vars(function).pop(name, None)
        del _originals[function]
