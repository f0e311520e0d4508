"""Which files are not the user's data. Undoing a change to one could break the library that owns it."""

import os
from pathlib import Path

FOLDER_NAMES = frozenset({"__pycache__", "site-packages", "dist-packages", ".cache"})
_FOLDERS = ("/proc", "/sys", "~/.cache", "~/Library/Caches", "~/.matplotlib", "~/.triton")
_VARIABLES = (
    "XDG_CACHE_HOME",
    "HF_HOME",
    "HF_HUB_CACHE",
    "HF_DATASETS_CACHE",
    "MPLCONFIGDIR",
    "TORCH_HOME",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
)


def cache_folders() -> set[str]:
    """Read each time, because scripts set these variables."""
    named = (*_FOLDERS, *filter(None, map(os.environ.get, _VARIABLES)))
    return {os.path.realpath(os.path.expanduser(folder)) for folder in named}


def is_cache(path: Path, project: Path) -> bool:
    """A folder that holds the project is no cache, whatever its name."""
    folders = cache_folders()
    return any(
        (folder.name in FOLDER_NAMES or str(folder) in folders) and not project.is_relative_to(folder)
        for folder in (path, *path.parents)
    )
