"""Joining a trial from a Python that its script has started."""

from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from rnnguard.launch.files.intercepting import Interceptor
from rnnguard.launch.files.journal import TrialJournal
from rnnguard.launch.files.subprocesses import Subprocesses


def join(name: str) -> None:
    def give_up(path: Path, error: Exception) -> NoReturn:
        """This process cannot stop the run, so the change fails instead."""
        raise RuntimeError(f"rnnguard could not keep the original of {path}: {error}")

    with suppress(OSError):  # the trial has ended, or this is another user
        journal = TrialJournal(Path(name.partition(":")[2]))
        with journal.locked():
            if journal.name != name or journal.is_over:
                return
        interceptor = Interceptor(journal, give_up, catch_up=lambda: None)
        interceptor.start(is_child=True)
        Subprocesses(journal, interceptor).start()
