"""Joining a trial from a Python that its script has started."""

from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from rnnguard.launch.files.changes import Listener
from rnnguard.launch.files.commands import Commands
from rnnguard.launch.files.journal import Journal


def join(name: str) -> None:
    def give_up(path: Path, error: Exception) -> NoReturn:
        """This process cannot stop the run, so the change fails instead."""
        raise RuntimeError(f"rnnguard could not keep the original of {path}: {error}")

    with suppress(OSError):  # the trial has ended, or this is another user
        journal = Journal(Path(name.partition(":")[2]))
        with journal.locked():
            if journal.name != name or journal.is_over:
                return
        listener = Listener(journal, give_up, catch_up=lambda: None)
        listener.start(is_child=True)
        Commands(journal, listener).start()
