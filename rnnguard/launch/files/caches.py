"""Which files are not the user's data. Undoing a change to one could break the library that owns it."""

import os
from pathlib import Path

_FOLDER_NAMES = {"__pycache__", "site-packages", "dist-packages"}
_FOLDERS = ("/proc", "/sys", "~/.cache", "~/Library/Caches", "~/.matplotlib", "~/.triton")
_VARIABLES = ("XDG_CACHE_HOME", "HF_HOME", "MPLCONFIGDIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")


def is_cache(path: Path, project: Path) -> bool:
    """A folder that holds the project is no cache, whatever its name."""
    # Read each time, because scripts set these variables.
    named = (*_FOLDERS, *filter(None, map(os.environ.get, _VARIABLES)))
    folders = {os.path.realpath(os.path.expanduser(folder)) for folder in named}
    return any(
        (folder.name in _FOLDER_NAMES or str(folder) in folders) and not project.is_relative_to(folder)
        for folder in (path, *path.parents)
    )
