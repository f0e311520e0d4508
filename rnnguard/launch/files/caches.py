"""Which files are not the user's data. Undoing a change to one could break the library that owns it."""

import os
from functools import lru_cache
from pathlib import Path

from rnnguard.report.installed import PACKAGE_FOLDERS

FOLDER_NAMES = frozenset({"__pycache__", ".cache", *PACKAGE_FOLDERS})
_FOLDERS = ("/proc", "/sys", "~/.cache", "~/Library/Caches", "~/.matplotlib", "~/.triton", "~/.ipython")
# With the folders below each that are caches. People point the first two at folders of their own models.
_VARIABLES = {
    "TORCH_HOME": ("hub",),
    "HF_HOME": ("hub", "datasets", "xet", "modules", "assets"),
    **dict.fromkeys(("XDG_CACHE_HOME", "MPLCONFIGDIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"), ("",)),
    "IPYTHONDIR": ("",),
}


def cache_folders() -> frozenset[str]:
    return _real(_FOLDERS) | _chosen_folders()


def is_cache(path: Path, project: Path) -> bool:
    """A folder that holds the project is no cache, whatever its name."""
    return _is_below(str(path), str(project), cache_folders())


def is_surely_cache(path: Path, project: Path) -> bool:
    """A variable may name a folder such as /scratch, where older files are the user's."""
    named_so = frozenset(folder for folder in _chosen_folders() if "cache" in folder.lower())
    return _is_below(str(path), str(project), _real(_FOLDERS) | named_so)


def _chosen_folders() -> frozenset[str]:
    """Read each time, because scripts set these variables."""
    values = ((os.environ.get(variable), below) for variable, below in _VARIABLES.items())
    return _real(tuple(os.path.join(value, name) for value, below in values if value for name in below))


@lru_cache(maxsize=16)
def _real(folders: tuple[str, ...]) -> frozenset[str]:
    return frozenset(os.path.realpath(os.path.expanduser(folder)) for folder in folders)


@lru_cache(maxsize=1024)
def _is_below(path: str, project: str, folders: frozenset[str]) -> bool:
    parent, name = os.path.split(path)
    if not name or os.path.join(project, "").startswith(os.path.join(path, "")):
        return False
    return name in FOLDER_NAMES or path in folders or _is_below(parent, project, folders)
