"""Hearing of code that runs for the first time, at no lasting cost, by the `sys.monitoring` of Python 3.12."""

import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

_MONITORING: Any = getattr(sys, "monitoring", None)
_NAME = "rnnguard"
_UNRESERVED_TOOLS = 3, 4  # the others are for debuggers, coverage, profilers and optimizers


def free_tool() -> int | None:
    """The number under which a lookout can be posted, if there is one."""
    return next((tool for tool in _UNRESERVED_TOOLS if _MONITORING and not _MONITORING.get_tool(tool)), None)


def release_tools() -> None:
    for tool in _UNRESERVED_TOOLS:
        if _MONITORING and _MONITORING.get_tool(tool) == _NAME:
            _MONITORING.set_events(tool, 0)
            for event in (_MONITORING.events.INSTRUCTION, _MONITORING.events.JUMP):
                _MONITORING.register_callback(tool, event, None)
            _MONITORING.free_tool_id(tool)


class Lookout:
    """Calls `on_new_code` before an instruction first runs, once armed, and `on_pause` after each `ask_for_pause`.

    Both are called in the thread where it happens, and only for code that `matters`.
    """

    def __init__(
        self,
        tool: int,
        matters: Callable[[CodeType], bool],
        on_new_code: Callable[[], None],
        on_pause: Callable[[], None],
    ) -> None:
        self.is_armed = False
        self._tool, self._matters, self._on_new_code, self._on_pause = tool, matters, on_new_code, on_pause
        events = _MONITORING.events
        self.callbacks: dict[int, Any] = {events.INSTRUCTION: self._at_instruction, events.JUMP: self._at_jump}
        _MONITORING.use_tool_id(tool, _NAME)
        for event, callback in self.callbacks.items():
            _MONITORING.register_callback(tool, event, callback)

    def arm(self) -> None:
        if not self.is_armed:
            _MONITORING.set_events(self._tool, _MONITORING.events.INSTRUCTION)
            _MONITORING.restart_events()  # what it heard before is new again
            self.is_armed = True

    def disarm(self) -> None:
        self.is_armed = False
        _MONITORING.set_events(self._tool, 0)

    def ask_for_pause(self) -> None:
        """It comes at the next jump, as when a loop turns."""
        _MONITORING.set_events(self._tool, _MONITORING.get_events(self._tool) | _MONITORING.events.JUMP)

    def _at_instruction(self, code: CodeType, offset: int) -> object:
        if self._matters(code):
            self._on_new_code()
        return _MONITORING.DISABLE

    def _at_jump(self, code: CodeType, offset: int, target: int) -> None:
        if self._matters(code):
            _MONITORING.set_events(self._tool, _MONITORING.get_events(self._tool) & ~_MONITORING.events.JUMP)
            self._on_pause()
