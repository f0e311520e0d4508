"""The processes that a script starts."""

import os
import re
import signal
import sys
import time
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from types import ModuleType

from rnnguard.launch.first_import import when_imported
from rnnguard.launch.wrapping import surround

FRESH_INTERPRETERS = ("popen_spawn_posix", "popen_spawn_win32", "popen_forkserver")
_CLEANERS = re.compile(r"resource_tracker|torch_shm_manager")  # they free shared memory once we have gone
_SECONDS_TO_DIE = 5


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

    for name in FRESH_INTERPRETERS:
        when_imported(f"multiprocessing.{name}", lambda module: surround(module.Popen, "__init__", starting))


def descendants() -> set[int]:
    import psutil  # slow to import, and only a trial needs it

    return {each.pid for each in psutil.Process().children(recursive=True)}


def started_with(variable: str, value: str) -> set[int]:
    """The processes that have this in their environment, such as those that a shell left in the background."""
    import psutil

    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.pid != os.getpid() and process.environ().get(variable) == value:
                found.add(process.pid)
    return found


def kill(processes: Collection[int]) -> None:
    """Loader workers and the like would outlive us, writing files and holding the terminal or pipe open."""
    import psutil

    with suppress(AttributeError, ValueError):  # on Windows, or outside the main thread
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # a DataLoader's handler raises when a worker dies
    killed = []
    for pid in sorted(processes):
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if not _CLEANERS.search(" ".join(process.cmdline())):
                process.kill()
                killed.append(process)
    deadline = time.monotonic() + _SECONDS_TO_DIE
    for process in killed:
        with suppress(psutil.Error):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.005)
    if "multiprocessing.util" in sys.modules:
        _release_resources()


def _release_resources() -> None:
    """Semaphores, whose leak is warned of, and the temporary folder. Other finalizers would wait for the dead."""
    from multiprocessing import util

    for finalizer in list(util._finalizer_registry.values()):  # type: ignore[attr-defined]
        if getattr(finalizer._callback, "__module__", None) in ("multiprocessing.synchronize", util.__name__):
            finalizer()
