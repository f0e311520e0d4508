"""Hooks on every optimizer: they count its steps, and keep the mode out of their way."""

import sys
from types import FrameType
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from rnnguard.runtime.hooks import mode_stack
from rnnguard.runtime.hooks.mode import MODE
from rnnguard.runtime.session import session
from rnnguard.runtime.torch_private import hide_from_compiler, is_in_backward, mode_count, take_out


def before_step(optimizer: torch.optim.Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    # A step makes hundreds of small calls. Only a closure among them could matter to us.
    if not is_dynamo_compiling() and mode_count() and len(args) == 1 and not kwargs:
        take_out(MODE)


def after_step(optimizer: torch.optim.Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if is_dynamo_compiling():
        return
    if session.watches and _is_nested(sys._getframe(1)):
        return
    if is_in_backward():  # in a hook, as one of many: together they count when the pass is complete
        session.updates.was_in_backward = True
    elif session.updates.note_optimizer_step():
        session.count_step()
    mode_stack.update(sys._getframe(1))


def before_record_ends(record: object, kind: object, error: BaseException | None, traceback: object) -> None:
    """Each step is inside a `record_function`. One that is interrupted never reaches the hook above."""
    if error is not None:
        mode_stack.update(sys._getframe(1))


def _is_nested(step: FrameType) -> bool:
    """Whether this step is part of another optimizer's, as under Lookahead or in a subclass."""
    frame = step.f_back
    while frame and frame.f_code is not step.f_code:
        frame = frame.f_back
    return frame is not None


hide_from_compiler(before_step.__code__)
hide_from_compiler(after_step.__code__)
