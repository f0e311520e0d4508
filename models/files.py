"""Writing a file so that a crash or a kill leaves either the old content or the new."""

import os
from contextlib import suppress
from pathlib import Path

from .errors import FileInUse, TrainerError


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            try:
                partial.replace(path)
            except PermissionError as error:  # the folder took the new copy, so the old one is the obstacle
                raise FileInUse(f"cannot replace {path}: another program may have it open") from error
        finally:
            _discard(partial)
    except OSError as error:
        raise TrainerError(f"cannot write {path}: {error.strerror}") from error


def remove_partial_copies(path: Path) -> None:
    """Clears up after writers of `path` that were killed."""
    for partial in path.parent.glob(f".{path.name}.[0-9]*.partial"):
        _discard(partial)


def _discard(partial: Path) -> None:
    with suppress(OSError):  # gone already, or held open by a virus scanner
        partial.unlink()
