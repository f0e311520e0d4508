"""Hearing of code that runs for the first time, at no lasting cost, by the `sys.monitoring` of Python 3.12."""

import sys
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any

_MONITORING: Any = getattr(sys, "monitoring", None)
_UNRESERVED_TOOLS = 3, 4  # the others are for debuggers, coverage, profilers and optimizers


def free_tool() -> int | None:
    """The number under which a lookout can be posted, if there is one."""
    return next((tool for tool in _UNRESERVED_TOOLS if _MONITORING and not _MONITORING.get_tool(tool)), None)


class Lookout:
    """Calls back in the thread where it happens:

    - `on_new_code` before an instruction runs for the first time since `arm`, unless its file is under `ignored`;
    - `on_entry` whenever one of the `functions` starts;
    - `on_pause` whenever one of them returns, and once after each `ask_for_pause`.
    """

    def __init__(
        self,
        tool: int,
        ignored: tuple[str, ...],
        functions: Iterable[CodeType],
        on_new_code: Callable[[], None],
        on_entry: Callable[[], None],
        on_pause: Callable[[], None],
    ) -> None:
        self._tool, self._ignored, self._functions = tool, ignored, list(functions)
        self._on_new_code, self._on_entry, self._on_pause = on_new_code, on_entry, on_pause
        self.is_armed = False
        events = _MONITORING.events
        self.callbacks: dict[int, Any] = {
            events.INSTRUCTION: self._at_instruction,
            events.JUMP: self._at_jump,
            events.PY_START: self._at_start,
            events.PY_RETURN: self._at_return,
        }
        _MONITORING.use_tool_id(tool, "rnnguard")
        for event, callback in self.callbacks.items():
            _MONITORING.register_callback(tool, event, callback)

    def arm(self) -> None:
        if not self.is_armed:
            self.is_armed = True
            self._listen(_MONITORING.events.PY_START | _MONITORING.events.PY_RETURN, _MONITORING.events.INSTRUCTION)
            _MONITORING.restart_events()  # an earlier lookout has ticked off the code that it heard

    def disarm(self) -> None:
        self.is_armed = False
        self._listen(0, 0)

    def close(self) -> None:
        self.disarm()
        for event in self.callbacks:
            _MONITORING.register_callback(self._tool, event, None)
        _MONITORING.free_tool_id(self._tool)

    def ask_for_pause(self) -> None:
        """It comes at the next jump in the program's own code, as when a loop turns."""
        _MONITORING.set_events(self._tool, _MONITORING.get_events(self._tool) | _MONITORING.events.JUMP)

    def _listen(self, in_functions: int, anywhere: int) -> None:
        for code in self._functions:
            _MONITORING.set_local_events(self._tool, code, in_functions)
        _MONITORING.set_events(self._tool, anywhere)

    def _at_instruction(self, code: CodeType, offset: int) -> object:
        if not code.co_filename.startswith(self._ignored):
            self._on_new_code()
        return _MONITORING.DISABLE

    def _at_jump(self, code: CodeType, offset: int, target: int) -> None:
        if not code.co_filename.startswith(self._ignored):
            _MONITORING.set_events(self._tool, _MONITORING.get_events(self._tool) & ~_MONITORING.events.JUMP)
            self._on_pause()

    def _at_start(self, code: CodeType, offset: int) -> None:
        self._on_entry()

    def _at_return(self, code: CodeType, offset: int, result: object) -> None:
        self._on_pause()
