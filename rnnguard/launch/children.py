"""The processes that a script starts."""

import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import ModuleType

from rnnguard.launch.first_import import when_imported
from rnnguard.launch.wrapping import surround

_FRESH_INTERPRETERS = ("popen_spawn_posix", "popen_spawn_win32", "popen_forkserver")


def when_a_fork_ends(callback: Callable[[], None]) -> None:
    """Call `callback` in each forked child of `multiprocessing`, which leaves without running atexit handlers."""

    def in_child(util: ModuleType) -> None:
        util.Finalize(None, callback, exitpriority=0)

    when_imported("multiprocessing.util", lambda util: util.register_after_fork(util, in_child))


def when_one_is_spawned(callback: Callable[[], None]) -> None:
    """Call `callback` for each child that starts without us. A loader's workers only fetch data, and do not count."""

    @contextmanager
    def starting(*_: object, **__: object) -> Iterator[None]:
        callers = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(sys._getframe()))
        if "torch.utils.data.dataloader" not in callers:
            callback()
        yield

    for name in _FRESH_INTERPRETERS:
        when_imported(f"multiprocessing.{name}", lambda module: surround(module.Popen, "__init__", starting))


def kill_children() -> None:
    """Loader workers and the like would outlive us, holding the terminal or pipe open."""
    import multiprocessing

    with suppress(AttributeError, ValueError):  # on Windows, or outside the main thread
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # a DataLoader's handler raises when a worker dies
    children = multiprocessing.active_children()
    for child in children:
        child.kill()
    for child in children:
        child.join()
    _release_resources()


def _release_resources() -> None:
    """Semaphores, whose leak is warned of, and the temporary folder. Other finalizers would wait for the dead."""
    from multiprocessing import util

    for finalizer in list(util._finalizer_registry.values()):  # type: ignore[attr-defined]
        if getattr(finalizer._callback, "__module__", None) in ("multiprocessing.synchronize", util.__name__):
            finalizer()
