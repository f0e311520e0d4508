"""Whose code a frame runs. No torch."""

import sys
from enum import Enum, auto
from pathlib import Path
from types import FrameType

from rnnguard.report.installed import PACKAGE, installed_package, is_command

TRAMPOLINE = "<rnnguard>"

_CONDUITS = {f"torch.nn.{name}" for name in ("modules.module", "modules.loss", "modules.rnn", "utils.rnn")}
_GENERATED = ("<eval_with_key>", "<@beartype", "<frozen ")
_CALLING_A_MODEL = tuple(
    f"rnnguard.experiments.{name}"
    for name in ("verify.", "explain.", "runners.rerun", "runners.sandbox", "runners.precision")
)


class Owner(Enum):
    USER = auto()
    LIBRARY = auto()  # installed: the line to name is the user's that called it, if there is one
    CONDUIT = auto()  # it hands the user's arguments on as they are, so an argument can still be underlined
    MACHINERY = auto()  # the rest of torch, and Python's own


def owner_of(frame: FrameType, own_packages: set[Path]) -> Owner:
    """`own_packages` are installed, and count as the user's all the same."""
    code, module = frame.f_code, str(frame.f_globals.get("__name__"))
    name, path = module.partition(".")[0], file_of(frame)
    if module.startswith(_CALLING_A_MODEL):  # its caller's arguments are not the model's
        return Owner.MACHINERY
    if module in _CONDUITS or path.startswith(PACKAGE) or code.co_qualname == TRAMPOLINE:
        return Owner.CONDUIT
    if name == "torch" or code.co_filename.startswith(_GENERATED) or (code.co_name == "<module>" and is_command(path)):
        return Owner.MACHINERY
    package = None if path.startswith("<") else installed_package(path)
    if package is None:
        return Owner.USER
    if package.stem in sys.stdlib_module_names:
        return Owner.MACHINERY
    return Owner.USER if package in own_packages else Owner.LIBRARY


def file_of(frame: FrameType) -> str:
    """For generated code, such as a dataclass's `__init__`, that of the module which it belongs to."""
    path, of_module = frame.f_code.co_filename, frame.f_globals.get("__file__")
    return of_module if path.startswith("<") and type(of_module) is str else path
