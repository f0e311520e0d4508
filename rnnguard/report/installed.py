"""Which source is not the user's own. That of an editable install stays where it was written, and so is theirs."""

import os
import sys
import sysconfig
from contextlib import suppress
from functools import cache
from pathlib import Path

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep  # rnnguard's own
PACKAGE_FOLDERS = "site-packages", "dist-packages"
SIGNS_OF_AN_ENVIRONMENT = "pyvenv.cfg", "conda-meta"  # in its top folder


def is_installed(path: str | Path) -> bool:
    return installed_package(path) is not None


@cache
def installed_package(path: str | Path) -> Path | None:
    """The top-level package or module that holds this file, if it came with Python or from an installer."""
    folder, name = os.path.split(path)
    # An installer may link each file to its cache. A link to a whole folder is an editable install.
    for real in (Path(os.path.realpath(path)), Path(os.path.realpath(folder), name)):
        for top in (real, *real.parents):
            if top.parent.name in PACKAGE_FOLDERS or top.parent == _folder("stdlib"):
                return top
            if top.parent in _import_folders(*sys.path) and real in _recorded_files(top.parent):
                return top
    return None


def is_command(path: str) -> bool:
    """Whether this is the small program that an installer writes for a command, such as `pytest`."""
    real = Path(os.path.realpath(path))
    real = real.parent if real.parent.suffix == ".exe" else real
    folders = _folder("scripts"), _folder("scripts", sysconfig.get_preferred_scheme("user"))
    return real.suffix != ".py" and real.parent in folders


@cache
def _folder(name: str, *scheme: str) -> Path:
    return Path(os.path.realpath(sysconfig.get_path(name, *scheme)))  # type: ignore[arg-type]


@cache
def _import_folders(*entries: str) -> set[Path]:
    return {Path(os.path.realpath(entry)) for entry in entries if isinstance(entry, str)}


@cache
def _recorded_files(folder: Path) -> set[Path]:
    """What `pip install --target` has put into a folder of any name."""
    files: set[Path] = set()
    with suppress(OSError):
        for record in (folder / name / "RECORD" for name in os.listdir(folder) if name.endswith(".dist-info")):
            names = (line.partition(",")[0] for line in record.read_text("utf-8", "replace").splitlines())
            files.update(folder / name for name in names if name.endswith(".py"))
    return files
