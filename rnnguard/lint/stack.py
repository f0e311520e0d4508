"""Room on Python's own stack for an interpreter that calls itself."""

from collections.abc import Callable
from typing import TypeVar

Function = TypeVar("Function", bound=Callable[..., object])

_SLOTS = 2**17


def with_roomy_stack(function: Function) -> Function:
    """CPython keeps frames in chunks of 16 KiB, and maps and unmaps one whenever a call crosses the end of the last.

    A frame this large gets a chunk of twice its size, and the calls beneath it live in the other half.
    """
    function.__code__ = function.__code__.replace(co_stacksize=_SLOTS)
    return function
