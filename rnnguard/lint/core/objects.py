"""What a Python expression can stand for: `Obj`, at the end of the classes.

Constants, tuples and slices stand for themselves, a `Formula` for a whole number, and a `Value` for a tensor of known
rank. Tables and lists change only through the journal, so that a branch can be undone.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from types import EllipsisType
from typing import Final, NamedTuple, TypeVar

from rnnguard.algebra.axes import Axis, Track, Window, serials
from rnnguard.algebra.mark_base import Change, Marks, after
from rnnguard.algebra.origins import ResultOf
from rnnguard.algebra.sizes import Formula, Size, add, divide, subtract
from rnnguard.algebra.values import Packed, Value
from rnnguard.lint.core.symbols import new_symbol
from rnnguard.lint.project.sites import NodeSite
from rnnguard.lint.project.sources import Unit

MAX_ITEMS = 64  # of a longer list or dict, only a few samples are kept
MAX_SAMPLES = 12
MAX_UNROLLED = 4  # turns of a counted loop
MAX_INTEGER = 2**63
MAX_STRING = 100_000


class Missing(Enum):
    """What a table holds under a key that it lacks."""

    MISSING = auto()


MISSING: Final = Missing.MISSING


class Trait(Enum):
    """What the linter knows about an object, besides the entries or attributes that the program can name."""

    __hash__ = object.__hash__  # an Enum's own is written in Python

    UNLISTED = auto()  # there may be more of those, with values like this one
    BASE = auto()  # the library module that its class derives from
    MEMBERS = auto()  # of a container of modules
    IS_HOOKED = auto()
    INPUT_AXES = auto()  # as given to `guard`


class Lineage(NamedTuple):
    """A tensor has `extra` more axes than the unknown value that was made at `key`."""

    key: Hashable
    extra: int = 0


class Unknown:
    """Anything. It remembers its attributes and its size, so that `cfg.hidden` is the same number each time."""

    __slots__ = (
        "children", "formula", "is_number", "is_present", "is_whole_batch", "lineage", "made_by", "marks", "name",
        "rows", "shape",
    )  # fmt: skip

    def __init__(self, name: str = "", lineage: Lineage | None = None, *, is_number: bool = False) -> None:
        self.name, self.lineage, self.is_number = name, lineage, is_number
        self.is_present = is_number  # certainly not `None`
        self.formula: Size = None
        self.children: dict[Hashable, Obj] = {}
        self.shape: dict[int, Formula] = {}  # the sizes that were read off it, by position
        self.marks: Marks = {}
        self.rows: Axis | None = None  # it is, or holds, tensors with this axis first
        self.made_by: tuple[ResultOf, NodeSite] | None = None  # the last arithmetic
        self.is_whole_batch = False  # as a loader gave it

    @property
    def size(self) -> int | Formula:
        if self.formula is None:
            self.formula = new_symbol(self.name)
        return self.formula

    def relative(self, added_axes: int = 0, rows: Axis | None = None) -> Unknown:
        """A tensor computed from this one."""
        result = Unknown("", self.lineage and Lineage(self.lineage.key, self.lineage.extra + added_axes))
        result.marks, result.is_present = after(self.marks, Change.UNKNOWN), True
        result.rows = rows
        return result


class Measured:
    """A size that was read off an axis."""

    def __init__(self, size: Size, axis: Axis) -> None:
        self.size, self.axis = size, axis


class ShapeOf:
    """The shape of a tensor whose rank is unknown."""

    def __init__(self, tensor: Unknown) -> None:
        self.tensor = tensor


class NamedFields(tuple["Obj", ...]):
    """A tuple whose entries have names."""

    fields: tuple[str, ...] = ()


class Returned(tuple["Obj", ...]):
    """A pair that a recurrent layer returned."""


class Array:
    """A NumPy array."""

    def __init__(self, value: Value) -> None:
        self.value = value


class Contents(NamedTuple):
    items: tuple[Obj, ...]
    count_of_all: Size = None  # given where `items` are only samples: the first ones, then typical ones

    @property
    def length(self) -> int | Formula:
        return len(self.items) if self.count_of_all is None else self.count_of_all


class Items:
    """A list, a set, or whatever an iterator will yield."""

    def __init__(self, items: Iterable[Obj] = (), count_of_all: Size = None, is_list: bool = True) -> None:
        self.contents, self.is_list = shortened(tuple(items), count_of_all), is_list
        self.serial = next(serials)
        self.track: Track | None = None  # of the axis that it would be in a tensor, shared with its slices
        self.window: Window | None = None
        self.drawn_at: NodeSite | None = None  # there is an entry for each of some that were drawn at random there

    @property
    def items(self) -> tuple[Obj, ...]:
        return self.contents.items

    @property
    def is_exact(self) -> bool:
        return self.contents.count_of_all is None

    @property
    def length(self) -> int | Formula:
        return self.contents.length

    def like(self, items: Iterable[Obj], is_list: bool = True) -> Items:
        """As many as these, with another value for each sample."""
        result = Items(items, self.contents.count_of_all, is_list)
        result.drawn_at = self.drawn_at
        return result


class Repeated(Items):
    """The same thing several times. How often, only the assignment that unpacks it shows."""

    def __init__(self, item: Obj) -> None:
        super().__init__([item], new_symbol())


class Mapping:
    def __init__(self, entries: Table, traits: Traits | None = None) -> None:
        self.entries = entries
        self.traits = {} if traits is None else traits

    @property
    def is_exact(self) -> bool:
        return Trait.UNLISTED not in self.traits

    @property
    def pairs(self) -> list[tuple[Obj, Obj]]:
        """The last stands for those that are not listed, if there are any."""
        return [*self.entries.items(), *([] if self.is_exact else [(Unknown(), self.traits[Trait.UNLISTED])])]


class Range:
    def __init__(self, start: Size, stop: Size, step: Size) -> None:
        self.start, self.stop, self.step = start, stop, step


class Scope:
    def __init__(self, parent: Scope | None = None) -> None:
        self.parent = parent
        self.names: Table = {}
        self.outer: dict[str, Scope] = {}  # from `global` and `nonlocal`
        self.starred: list[Module | External] = []  # from `import *`


@dataclass
class External:
    """A dotted name in a library, or a built-in."""

    name: str


class Module:
    """One of the linted files or packages. Its top level runs when it is first needed."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.scope: Scope | None = None
        self.is_reusable = False  # later runs need not run it again


@dataclass
class Imported:
    """A name from `from module import name`, looked up when it is used."""

    module: Module
    name: str


class Function:
    def __init__(self, node: ast.FunctionDef | ast.Lambda, unit: Unit, scope: Scope, defaults: Table) -> None:
        self.node, self.unit, self.scope, self.defaults = node, unit, scope, defaults
        self.name = node.name if isinstance(node, ast.FunctionDef) else ""
        self.decorators: set[str] = set()
        self.owner: Class | None = None


class HasAttributes:
    """Whatever has attributes that a program can set."""

    def __init__(self, attributes: Table, traits: Traits | None = None) -> None:
        self.attributes = attributes
        self.traits = traits or {}


class Class(HasAttributes):
    def __init__(self, node: ast.ClassDef, unit: Unit, bases: list[Obj], attributes: Table) -> None:
        super().__init__(attributes)
        self.node, self.unit = node, unit
        self.is_record = False  # a dataclass or a named tuple
        # The last mention of a shared base counts, which gives Python's order for the usual diamonds.
        inherited = [each for base in bases for each in (base.ancestry if isinstance(base, Class) else [base])]
        unique = {id(each): each for each in reversed(inherited[:MAX_ITEMS])}
        self.ancestry: list[Obj] = [self, *reversed(unique.values())]


class Instance(HasAttributes):
    """An object of one of the user's classes, or a plain namespace."""

    def __init__(self, cls: Class | None, attributes: Table, traits: Traits | None = None) -> None:
        super().__init__(attributes, traits)
        self.cls = cls
        self.ancestry = cls.ancestry if cls else []
        self.guesses: Table = {}


class LibraryObject(HasAttributes):
    """An object of a library's class, such as `LSTM` or `DataLoader`, with its arguments as attributes."""

    def __init__(self, kind: str, attributes: Table, *sites: NodeSite, traits: Traits | None = None) -> None:
        super().__init__(attributes, traits)
        self.kind = kind
        self.sites = sites  # where it was built: after a branch, in each arm


class Partial:
    """A bound method, or a `functools.partial`."""

    def __init__(self, function: Obj, args: tuple[Obj, ...], kwargs: Table) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs


class Modelled:
    """A callable that the linter itself implements: a `Method` of `machine.py`."""


class Super:
    def __init__(self, after: Class, instance: Instance) -> None:
        self.after, self.instance = after, instance


Constant = int | float | str | bytes | EllipsisType | None
Whole = int | Formula | Measured
Tensorlike = Value | Array | Packed | ShapeOf
Container = tuple["Obj", ...] | Items | Mapping | Range | slice
Code = External | Module | Imported | Function | Class | Partial | Modelled | Super
Obj = Constant | Whole | Tensorlike | Container | Code | Instance | LibraryObject | Unknown

_NUMBERS = Whole | float
_LITERALS = Constant | tuple

Key = str | int | None
Table = dict[Key, Obj]
Traits = dict[Trait, Obj]
T = TypeVar("T")


def shortened(items: tuple[Obj, ...], count_of_all: Size) -> Contents:
    if len(items) > (MAX_ITEMS if count_of_all is None else MAX_SAMPLES):
        return Contents(items[:2] + items[-4:], len(items) if count_of_all is None else count_of_all)
    return Contents(items, count_of_all)


def defining_class(ancestry: list[Obj], name: str) -> Class | None:
    for each in ancestry:
        if isinstance(each, Class) and name in each.attributes:
            return each
    return None


def unlisted(may_have_more: bool) -> Traits:
    return {Trait.UNLISTED: Unknown()} if may_have_more else {}


def bounded(value: int | float | complex | str) -> Obj:
    if isinstance(value, str):
        return value if len(value) <= MAX_STRING else Unknown()
    return value if isinstance(value, (int, float)) and abs(value) < MAX_INTEGER else number()


def plain(obj: Obj) -> Obj:
    return obj.size if isinstance(obj, Measured) else obj


def wrap(obj: Obj) -> Obj:
    return Array(obj) if isinstance(obj, Value) else obj


def unwrap(obj: Obj) -> Obj:
    return obj.value if isinstance(obj, Array) else obj


def first_axis(obj: Obj) -> Axis | None:
    """That of a tensor, whether or not its rank is known."""
    if isinstance(obj, Value):
        return obj.dims[0][0] if obj.layout and len(obj.dims[0]) == 1 else None
    return obj.rows if isinstance(obj, Unknown) else None


def is_whole(obj: Obj) -> bool:
    return isinstance(obj, Whole)


def is_number(obj: Obj) -> bool:
    return isinstance(obj, _NUMBERS) or (isinstance(obj, Unknown) and obj.is_number)


def as_size(obj: Obj) -> Size:
    if isinstance(obj, (Measured, Unknown)):
        return obj.size
    return int(obj) if isinstance(obj, int) else obj if isinstance(obj, Formula) else None


def number() -> Unknown:
    return Unknown(is_number=True)


def with_fields(fields: Iterable[str], values: Iterable[Obj]) -> NamedFields:
    result = NamedFields(values)
    result.fields = tuple(fields)
    return result


def exact_items(obj: Obj) -> tuple[Obj, ...] | None:
    return obj if isinstance(obj, tuple) else obj.items if isinstance(obj, Items) and obj.is_exact else None


def all_of(kind: type[T], objects: Iterable[Obj]) -> list[T]:
    """The objects, if every one is of this kind; otherwise none."""
    objects = list(objects)
    fitting = [each for each in objects if isinstance(each, kind)]
    return fitting if len(fitting) == len(objects) else []


def some(*samples: Obj) -> Items:
    """A list of unknown length."""
    return Items(samples or [Unknown()], new_symbol())


def positions(span: Range) -> Items:
    """The first two numbers of a range, and one that stands for the rest."""
    start, stop, step = span.start, span.stop, span.step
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
    if isinstance(obj, _LITERALS):
        return bool(obj)
    if isinstance(obj, Items):
        return bool(obj.length) if isinstance(obj.length, int) else None
    if isinstance(obj, Mapping):
        return bool(obj.entries) if obj.is_exact else None
    return True if isinstance(obj, (Function, HasAttributes, Partial)) else None


def parts_of(obj: Obj, depth: int = 3) -> Iterator[Obj]:
    """The object, and all that its tuples, lists, dicts and records hold."""
    yield obj
    named = obj.entries if isinstance(obj, Mapping) else obj.attributes if isinstance(obj, Instance) else {}
    for part in (exact_items(obj) or named.values()) if depth else ():
        yield from parts_of(part, depth - 1)
