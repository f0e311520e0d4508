"""Replacing a file in one step, so that a kill or a full disk leaves either the old content or the new."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path, folder: Path | None = None) -> Iterator[Path]:
    """An unused name beside `path`, or in a `folder` on its disk. Unless the block raises, it becomes `path`."""
    temporary = (folder or path.parent) / f".rnnguard-{os.urandom(6).hex()}.tmp"
    try:
        yield temporary
        temporary.replace(path)
    except BaseException:
        with suppress(OSError):
            temporary.unlink()
        raise
