"""`rnnguard.axes` and `rnnguard.contract`."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from rnnguard.algebra.specs.declarations import parse_axes
from rnnguard.report.errors import UsageError
from rnnguard.runtime.contracts.functions import Contract
from rnnguard.runtime.contracts.naming import check_axes
from rnnguard.runtime.faults import isolated
from rnnguard.runtime.session import is_recording_a_graph, session
from rnnguard.runtime.torch_private import hide_from_compiler

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T", bound=Tensor)


def axes(tensor: T, names: str) -> T:
    """Name a tensor's axes, as in `axes(x, "batch time feature")`, and return the same tensor.

    Raises `ShapeError` if the rank or a size does not fit, or if the axes are known to be the other way round.
    """
    if not torch.compiler.is_dynamo_compiling():
        _name(tensor, names)
    return tensor


def _name(tensor: Tensor, names: str) -> None:
    words = parse_axes(names)
    if not isinstance(tensor, Tensor):
        if isinstance(tensor, torch.fx.Proxy):
            return
        raise UsageError(f"`axes` takes a tensor, not a `{type(tensor).__name__}`")
    isolated(_check_here, tensor, words)


def _check_here(tensor: Tensor, words: list[str]) -> None:
    if not is_recording_a_graph():
        site = session.sites.user_site()
        check_axes(tensor, words, "this tensor", site, site)


def contract(function: F) -> F:
    """Check every call against the function's annotations, and take their axis names as evidence.

    A violation raises `ShapeError`. Sizes that share a name must agree across the arguments and the result.
    """
    if isinstance(function, staticmethod | classmethod):
        return type(function)(contract(function.__func__))
    if not inspect.isfunction(inspect.unwrap(function)):
        raise UsageError(f"`contract` decorates a function or a method, not {function!r}")
    terms = Contract(function, sys._getframe(1))

    def checked(*args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return function(*args, **kwargs)
        signature = isolated(terms.check_arguments, args, kwargs)
        result = function(*args, **kwargs)
        if signature is not None:
            isolated(terms.check_result, signature, args, kwargs, result)
        return result

    # Dynamo keeps its compiled code, and its limit on recompiling, for each code object.
    checked.__code__ = checked.__code__.replace()
    checked.__rnnguard__ = True  # type: ignore[attr-defined]
    return functools.wraps(function)(checked)  # type: ignore[return-value]


hide_from_compiler(_name.__code__)
