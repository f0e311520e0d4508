"""Having the last word when the process is told to end, as by `timeout`, a closed terminal, or torchrun."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import NoReturn


def when_terminated(callback: Callable[[int], None]) -> None:
    """`callback` is given the signal. A script's own handler replaces ours, and forked children have none."""
    if sys.platform == "win32":
        return
    numbers = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) is signal.SIG_DFL]

    def handler(number: int, _: object) -> None:
        callback(number)

    def in_child() -> None:
        for number in numbers:
            if signal.getsignal(number) is handler:
                signal.signal(number, signal.SIG_DFL)

    for number in numbers:
        signal.signal(number, handler)
    os.register_at_fork(after_in_child=in_child)


def ignore_signals() -> None:
    """Those that Python handles, for Ctrl-C or for the script. Outside the main thread they cannot reach us."""
    if threading.current_thread() is threading.main_thread():
        for number in signal.valid_signals() - {getattr(signal, "SIGCHLD", None)}:
            if callable(signal.getsignal(number)):
                signal.signal(number, signal.SIG_IGN)


def die_of(number: int) -> NoReturn:
    """At once, and so that the shell sees the signal."""
    if sys.platform != "win32":
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)
    os._exit(128 + number)
