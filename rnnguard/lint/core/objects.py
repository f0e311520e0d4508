"""What a Python expression can stand for.

Constants, tuples and slices stand for themselves, a `Formula` for a whole number, and a `Value` for a tensor of known
rank. Whatever can change keeps its state in a dict, so that the journal can undo it.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from rnnguard.algebra.axes import Axis, Track, Window, serials
from rnnguard.algebra.marks import Change, Marks, after
from rnnguard.algebra.sizes import Formula, Size, add, divide, subtract
from rnnguard.algebra.values import Value
from rnnguard.lint.core.symbols import new_symbol
from rnnguard.lint.project.sites import NodeSite
from rnnguard.lint.project.sources import Unit

Obj = Any
Table = dict[Any, Obj]

MISSING: Obj = type("Missing", (), {})()
OTHERS: Obj = type("Others", (), {})()  # as a key: there may be more keys, with values like this one
BORN: Obj = type("Born", (), {})()  # as a key: when a list was made
CONSTANTS = (int, float, str, bytes, type(None), type(...))
MAX_ITEMS = 64  # of a longer list or dict, only a few samples are kept
MAX_SAMPLES = 12
MAX_UNROLLED = 4  # turns of a counted loop
MAX_INTEGER = 2**63


class Lineage(NamedTuple):
    """A tensor has `extra` more axes than the unknown value that was made at `key`."""

    key: Hashable
    extra: int = 0


class Unknown:
    """Anything. It remembers its attributes and its size, so that `cfg.hidden` is the same number each time."""

    __slots__ = ("children", "formula", "is_number", "is_present", "is_whole_batch", "lineage", "marks", "name", "rows")

    def __init__(self, name: str = "", lineage: Lineage | None = None, *, is_number: bool = False) -> None:
        self.name, self.lineage, self.is_number = name, lineage, is_number
        self.is_present = is_number  # certainly not `None`
        self.formula: Size = None
        self.children: Table = {}
        self.marks: Marks = {}
        self.rows: Axis | None = None  # it is, or holds, tensors with this axis first
        self.is_whole_batch = False  # as a loader gave it

    @property
    def size(self) -> Size:
        if self.formula is None:
            self.formula = new_symbol(self.name)
        return self.formula

    def relative(self, added_axes: int = 0) -> Unknown:
        """A tensor computed from this one."""
        result = Unknown("", self.lineage and Lineage(self.lineage.key, self.lineage.extra + added_axes))
        result.marks, result.is_present = after(self.marks, Change.UNKNOWN), True
        return result


class Measured(NamedTuple):
    """A size that was read off an axis."""

    size: Size
    axis: Axis


class ShapeOf:
    """The shape of a tensor whose rank is unknown."""

    def __init__(self, tensor: Unknown) -> None:
        self.tensor = tensor


class Row(tuple):
    """A tuple whose entries have names."""

    fields: tuple[str, ...] = ()


class Returned(tuple):
    """A pair that a recurrent layer returned."""


class Array:
    """A NumPy array."""

    def __init__(self, value: Value) -> None:
        self.value = value


class Contents(NamedTuple):
    items: tuple[Obj, ...]
    length: Size = None  # given where `items` are only samples: the first ones, then typical ones


class Items:
    """A list, a set, or whatever an iterator will yield."""

    def __init__(self, items: Any = (), length: Size = None, kind: str = "list") -> None:
        self.state: Table = {"contents": shortened(tuple(items), length), BORN: next(serials)}
        self.kind = kind
        self.track: Track | None = None  # of the axis that it would be in a tensor, shared with its slices
        self.window: Window | None = None

    @property
    def contents(self) -> Contents:
        return self.state["contents"]

    @property
    def items(self) -> tuple[Obj, ...]:
        return self.contents.items

    @property
    def is_exact(self) -> bool:
        return self.contents.length is None

    @property
    def length(self) -> Size:
        return length_of(self.contents)


def length_of(contents: Contents) -> Size:
    return len(contents.items) if contents.length is None else contents.length


def shortened(items: tuple[Obj, ...], length: Size) -> Contents:
    if len(items) > (MAX_ITEMS if length is None else MAX_SAMPLES):
        return Contents(items[:2] + items[-4:], len(items) if length is None else length)
    return Contents(items, length)


class Mapping:
    def __init__(self, entries: Table) -> None:
        self.entries = entries


class Range(NamedTuple):
    start: Size
    stop: Size
    step: Size


class Scope:
    def __init__(self, parent: Scope | None = None) -> None:
        self.parent = parent
        self.names: Table = {}
        self.outer: dict[str, Scope] = {}  # from `global` and `nonlocal`
        self.starred: list[Obj] = []  # from `import *`


class External(NamedTuple):
    """A dotted name in a library, or a built-in."""

    name: str


class Module:
    """One of the linted files or packages. Its top level runs when it is first needed."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.scope: Scope | None = None
        self.is_reusable = False  # later runs need not run it again


class Imported(NamedTuple):
    """A name from `from module import name`, looked up when it is used."""

    module: Module
    name: str


class Function:
    def __init__(self, node: ast.FunctionDef | ast.Lambda, unit: Unit, scope: Scope, defaults: Table) -> None:
        self.node, self.unit, self.scope, self.defaults = node, unit, scope, defaults
        self.decorators: set[str] = set()
        self.owner: Class | None = None


class Class:
    def __init__(self, node: ast.ClassDef, bases: list[Obj], attributes: Table) -> None:
        self.node, self.attributes = node, attributes
        self.is_record = False  # a dataclass or a named tuple
        # The last mention of a shared base counts, which gives Python's order for the usual diamonds.
        inherited = [each for base in bases for each in (base.ancestry if isinstance(base, Class) else [base])]
        unique = {id(each): each for each in reversed(inherited[:MAX_ITEMS])}
        self.ancestry: list[Obj] = [self, *reversed(unique.values())]


class Instance:
    """An object of one of the user's classes, or a plain namespace."""

    def __init__(self, cls: Class | None = None, attributes: Table | None = None) -> None:
        self.cls = cls
        self.attributes: Table = attributes or {}
        self.guesses: Table = {}


class Native:
    """An object of a library's class, such as `LSTM` or `DataLoader`, with its arguments as attributes."""

    def __init__(
        self, kind: str, attributes: Table, built: NodeSite, stands_for: frozenset[NodeSite] = frozenset()
    ) -> None:
        self.kind, self.attributes, self.built = kind, attributes, built
        self.stands_for = stands_for or frozenset([built])  # after a branch, for what each arm built


class Partial(NamedTuple):
    """A bound method, or a `functools.partial`."""

    function: Obj
    args: tuple[Obj, ...]
    kwargs: Table


class Method(NamedTuple):
    """A method of something that the linter models."""

    handler: Callable[..., Obj]
    receiver: Obj
    name: str


class Super(NamedTuple):
    after: Class
    instance: Instance


def is_tuple(obj: Obj) -> bool:
    """One of the program's tuples, and not one of the records above."""
    return type(obj) in (tuple, Row, Returned)


def plain(obj: Obj) -> Obj:
    return obj.size if type(obj) is Measured else obj


def is_whole(obj: Obj) -> bool:
    return isinstance(obj, int | Formula | Measured)


def is_number(obj: Obj) -> bool:
    return isinstance(obj, int | float | Formula | Measured) or (isinstance(obj, Unknown) and obj.is_number)


def as_size(obj: Obj) -> Size:
    obj = plain(obj)
    if isinstance(obj, Unknown):
        return obj.size
    return int(obj) if isinstance(obj, int) else obj if isinstance(obj, Formula) else None


def number(size: Size = None) -> Obj:
    return Unknown(is_number=True) if size is None else size


def row(fields: Any, values: Any) -> Row:
    result = Row(values)
    result.fields = tuple(fields)
    return result


def exact_items(obj: Obj) -> tuple[Obj, ...] | None:
    return obj if is_tuple(obj) else obj.items if isinstance(obj, Items) and obj.is_exact else None


def some(*samples: Obj) -> Items:
    """A list of unknown length."""
    return Items(samples or [Unknown()], new_symbol())


def positions(span: Range) -> Items:
    """The first two numbers of a range, and one that stands for the rest."""
    start, stop, step = span
    if not (isinstance(start, int) and isinstance(stop, int) and isinstance(step, int) and step):
        second = add(start, step)
        samples = [new_symbol("i") if each is None else each for each in (start, second, None)]
        return Items(samples, divide(subtract(stop, start), step) or new_symbol())
    count = max(0, -((start - stop) // step))
    if count <= MAX_UNROLLED:
        return Items(range(start, stop, step))
    # A stride cuts data into chunks, of which the last may be short.
    return Items([start, start + step, new_symbol("i"), *([start + (count - 1) * step] if step > 1 else [])], count)


def truth(obj: Obj) -> bool | None:
    obj = plain(obj)
    if isinstance(obj, CONSTANTS) or is_tuple(obj):
        return bool(obj)
    if isinstance(obj, Items):
        return bool(obj.length) if isinstance(obj.length, int) else None
    if isinstance(obj, Mapping):
        return None if OTHERS in obj.entries else bool(obj.entries)
    if isinstance(obj, Instance):
        return True
    return True if isinstance(obj, Function | Class | Native | Partial) else None
