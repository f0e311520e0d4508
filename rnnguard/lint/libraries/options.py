"""Command-line options. A program is judged with their defaults."""

from contextlib import suppress

from rnnguard.lint.core.library import models
from rnnguard.lint.core.machine import Call, Machine, Method, bound
from rnnguard.lint.core.merging import merge
from rnnguard.lint.core.objects import (
    External,
    Instance,
    LibraryObject,
    Obj,
    Table,
    Unknown,
    all_of,
    bounded,
    exact_items,
)

_PARSER, _COMMAND = "ArgumentParser", "sub-command"
_TYPES: dict[str, type[int | float | str]] = {"builtins.int": int, "builtins.float": float, "builtins.str": str}


@models("argparse configargparse", "ArgumentParser ArgParser")
def _parser(machine: Machine, call: Call, name: str) -> Obj:
    parents = [each for each in exact_items(call.get(None, "parents", ())) or () if isinstance(each, LibraryObject)]
    options: Table = {key: default for parent in parents for key, default in parent.attributes.items()}
    return LibraryObject(_PARSER, options, machine.site(call.node))


@models(
    "pytorch_lightning.Trainer lightning.Trainer lightning.pytorch.Trainer pytorch_lightning.trainer.Trainer",
    "add_argparse_args",
)
def _with_trainer_options(machine: Machine, call: Call, name: str) -> Obj:
    return call.get(0, "parent_parser")


def attribute(owner: LibraryObject, name: str) -> Method | None:
    return bound(_method, owner, name) if owner.kind in (_PARSER, _COMMAND) else None


def _method(machine: Machine, parser: LibraryObject, call: Call, name: str) -> Obj:
    if name in ("add_argument", "add") and (flags := all_of(str, call.args)):
        flag = next((each for each in flags if each.startswith("--")), flags[0])
        key = call.get(None, "dest", flag.lstrip("-").replace("-", "_"))
        if isinstance(key, str):
            _define(machine, parser, key, _default(call, key))
    elif name == "set_defaults":
        for option, value in call.kwargs.items():
            _define(machine, parser, str(option), value)
    elif name in ("parse_args", "parse_known_args"):
        given = exact_items(call.get(0, "args", None) or ())
        options = Instance(None, dict(parser.attributes) if given == () else {})
        return options if name == "parse_args" else (options, Unknown())
    elif name in ("add_subparsers", "add_parser"):
        return LibraryObject(_COMMAND, parser.attributes, *parser.sites)
    return parser if name.endswith("_group") else Unknown()


def _define(machine: Machine, parser: LibraryObject, key: str, default: Obj) -> None:
    if parser.kind == _COMMAND:  # which of the commands runs is unknown
        default = merge(parser.attributes.get(key, default), default)
    machine.project.options.add(key)
    machine.journal.store(parser.attributes, key, default)


def _default(call: Call, key: str) -> Obj:
    action, kind = call.get(None, "action", ""), call.get(None, "type", External("builtins.str"))
    implied = {"store_true": False, "store_false": True}.get(action if isinstance(action, str) else "")
    default = call.get(None, "default", implied)
    if isinstance(default, str) and isinstance(kind, External) and kind.name in _TYPES:
        with suppress(ValueError):
            return bounded(_TYPES[kind.name](default))
    return Unknown(key) if default is None or isinstance(default, str) else default
