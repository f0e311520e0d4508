"""The folder of a run: one run at a time, and what is written there."""

import os
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from .checkpoint import CHECKPOINT, Run, save
from .errors import FileInUse, TrainerError, TrainerWarning
from .files import remove_partial_copies
from .reporting import METRICS, PLOT, write_metrics, write_plot

OUTPUTS = (CHECKPOINT, METRICS, PLOT)
LOCK = ".rnnguard.lock"


def check_unused(out: Path) -> None:
    if existing := [name for name in OUTPUTS if os.path.lexists(out / name)]:
        raise TrainerError(f"{out} already holds {existing[0]}; pass --resume, --overwrite or another --out")


@contextmanager
def claim(out: Path) -> Iterator[None]:
    """Keeps other runs out of the folder, and leaves no folder behind if nothing was saved in it.

    The system releases the lock when a process dies, however it dies.
    """
    missing = [folder for folder in (out, *out.parents) if not os.path.lexists(folder)]
    lock = filelock.FileLock(out / LOCK, timeout=0)
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout as error:
        raise TrainerError(f"another run is training in {out}; wait for it to end, or pass another --out") from error
    except OSError as error:
        raise TrainerError(f"{out} is not a writable folder: {error.strerror or error}") from error
    try:
        for name in OUTPUTS:
            remove_partial_copies(out / name)  # nobody else is writing, so a killed run left these
        yield
    finally:
        with suppress(OSError):  # while it is still ours; Windows refuses, and there filelock removes it
            (out / LOCK).unlink()
        lock.release()
        with suppress(OSError):
            for folder in missing:
                folder.rmdir()


class FolderWriter:
    """Writes a run's files. Windows cannot replace one that another program has open, and training outlasts that."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self.behind: set[str] = set()  # the files that the last attempt could not replace

    def after_epoch(self, run: Run) -> None:
        self._attempt(CHECKPOINT, lambda: save(run, self.out))
        self._attempt(METRICS, lambda: write_metrics(run, self.out))
        with suppress(OSError):
            (self.out / PLOT).unlink(missing_ok=True)  # out of date until training ends

    def at_end(self, run: Run) -> None:
        if CHECKPOINT in self.behind:
            self._attempt(CHECKPOINT, lambda: save(run, self.out))
        if CHECKPOINT in self.behind:
            spare = tempfile.mkdtemp(prefix="rescued-", dir=self.out)
            save(run, spare)
            raise TrainerError(
                f"{self.out / CHECKPOINT} is out of date because another program has it open; "
                f"this run is saved in {spare}, so use that folder"
            )
        self._attempt(METRICS, lambda: write_metrics(run, self.out))
        self._attempt(PLOT, lambda: write_plot(run.history, self.out))

    def _attempt(self, name: str, write: Callable[[], None]) -> None:
        try:
            write()
        except FileInUse as error:
            if name not in self.behind:
                warnings.warn(f"{error}, so it is out of date", TrainerWarning, stacklevel=1)
            self.behind.add(name)
        else:
            self.behind.discard(name)
