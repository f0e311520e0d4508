"""Trials in other folders, which may write the same file. The second would take the first's output for the original."""

import json
import os
from contextlib import suppress
from pathlib import Path

from rnnguard.launch.files.original import status_of

_FOLDER = "~/.cache/rnnguard/trials"


def register(journal_file: Path) -> None:
    with suppress(OSError):  # no home folder
        (folder := _folder()).mkdir(0o700, parents=True, exist_ok=True)
        (folder / journal_file.parent.name).write_bytes(os.fsencode(journal_file))


def unregister(journal_file: Path) -> None:
    with suppress(OSError):
        (_folder() / journal_file.parent.name).unlink()


def require_unchanged(path: Path, status: os.stat_result, own_journal: Path) -> None:
    for entry in _folder().glob("*"):
        started = status_of(entry)
        if entry.name != own_journal.parent.name and started and status.st_mtime_ns >= started.st_mtime_ns:
            with suppress(FileNotFoundError):
                if json.dumps(str(path)).encode() in Path(os.fsdecode(entry.read_bytes())).read_bytes():
                    raise PermissionError(0, "a trial in another folder has changed it, and has not yet put it back")


def _folder() -> Path:
    return Path(os.path.expanduser(_FOLDER))
