"""Doing something around each call of a function that raises no audit event."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any


def surround(owner: object, name: str, context: Callable[..., AbstractContextManager[Any]]) -> None:
    """Run each call of `owner.name` inside `context`, which is given the same arguments.

    It may yield keyword arguments to use in place of the caller's.

    So that no alias differs from it, use this only on a method, or on a function that nobody has imported yet.
    """
    original = getattr(owner, name)

    @functools.wraps(original)
    def surrounded(*args: Any, **kwargs: Any) -> Any:
        try:
            with context(*args, **kwargs) as replaced:
                return original(*args, **kwargs | (replaced or {}))
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next  # it is not our error
            raise

    setattr(owner, name, surrounded)
