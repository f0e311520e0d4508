"""The table of library functions and classes that the linter models."""

from collections.abc import Callable

from rnnguard.lint.core.machine import Call, Machine
from rnnguard.lint.core.objects import MISSING, LibraryObject, Obj, Table

Handler = Callable[[Machine, Call, str], Obj]  # the string is the last word of the dotted name
Parameters = dict[str, Obj]  # in order, with their defaults; `...` where there is none

HANDLERS: dict[str, Handler] = {}


def models(prefix: str, names: str) -> Callable[[Handler], Handler]:
    """Register a handler for `prefix.name`, for each of the prefixes and names."""

    def register(handler: Handler) -> Handler:
        HANDLERS.update({f"{each}.{name}": handler for each in prefix.split() for name in names.split()})
        return handler

    return register


def construct(machine: Machine, call: Call, kind: str, parameters: Parameters) -> LibraryObject:
    defaults = {name: MISSING if default is ... else default for name, default in parameters.items()}
    given: Table = {name: call.get(at, name, default) for at, (name, default) in enumerate(defaults.items())}
    return LibraryObject(kind, call.kwargs | given, machine.site(call.node))
